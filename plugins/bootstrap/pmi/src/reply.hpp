// The text of the PMI-1 wire protocol: lines of "cmd=NAME key=value ...".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace isomem::bootstrap {

class Reply {
 public:
  // Removes the first line from `received`, if that line is complete. Throws if it is malformed.
  static std::optional<Reply> take(std::string& received);

  // For messages: printable, short, and without the value, which may be the job's secret.
  std::string shown() const;

  std::optional<std::string_view> find(std::string_view key) const;
  bool is(std::string_view command) const { return find("cmd") == command; }
  // Slurm's replies to publish_name and lookup_name have an info field in place of rc.
  bool succeeded() const { return find("rc").value_or("0") == "0" && find("info") != "fail"; }

  // These throw if the field is missing or malformed.
  std::string_view word(std::string_view key) const;
  size_t number(std::string_view key) const;

 private:
  explicit Reply(std::string line) : line_(std::move(line)) {}
  std::string line_;
};

// Records are sent in hexadecimal, since a PMI value cannot hold a space, newline or equals sign.
std::string to_hex(std::string_view bytes);

// False unless `text` is the hexadecimal of exactly `bytes` bytes.
bool from_hex(std::string_view text, char* data, size_t bytes);

}  // namespace isomem::bootstrap
