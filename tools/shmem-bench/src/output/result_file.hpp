// The file of --json or --plot. It is replaced by a rename, so it is never left half written.
#pragma once

#include <filesystem>
#include <string>

#include "output/results.hpp"

namespace isomem::bench {

// Whether two paths lead to the same file, which need not exist yet.
bool is_same_file(const std::string& a, const std::string& b);

class ResultFile {
 public:
  using Print = void (*)(std::ostream&, const Results&);

  // With an empty name it does nothing.
  ResultFile(std::string name, Print print);

  // Says why the file cannot be written, or is empty. The check leaves no file behind.
  std::string problem() const;
  // Does nothing if the file cannot be replaced, as with a pipe.
  void write_partial(const Results& results) const;
  // Writes in place what cannot be replaced. If that fails too, it prints why and returns false.
  bool write_final(const Results& results) const;

 private:
  std::string render(const Results& results) const;
  bool is_regular_or_absent() const;
  // These two set errno if they fail.
  bool write_temporary(const std::string& text) const;
  bool replace(const std::string& text) const;
  std::string error_text() const;

  std::string name_;
  Print print_;
  std::filesystem::path target_;  // The name, with symbolic links resolved.
  std::filesystem::path temporary_;
};

}  // namespace isomem::bench
