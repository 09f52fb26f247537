// Passes on the PEs' output by whole lines.
#pragma once

#include "process.hpp"

#include <thread>

namespace isomem::run {

// It has a thread of its own, so that a slow reader holds up only the PEs that print.
class Output {
 public:
  Output();
  ~Output() { finish(kNever); }

  // The end that a PE writes to, for STDOUT_FILENO or STDERR_FILENO. Call it before start().
  Descriptor add_source(int destination);
  void start();

  // A line of shmem-run's own, which comes after all that the PEs have written so far.
  void say(const std::string& text) const;

  // Passes on what is left. False if that is not done by the deadline.
  bool finish(Clock::time_point deadline);

  // Whether output was lost, other than to a reader that had left. Ask after finish().
  bool failed() const { return failed_; }

 private:
  struct Source {
    Descriptor reader;
    int destination;
    std::string unfinished_line;
  };

  void pass_on();
  bool read_from(Source& source);
  void write_out(const Source& source, std::string_view text);

  std::vector<Source> sources_;  // The first is for shmem-run's own lines.
  Descriptor own_lines_;
  Pipe finished_;
  // By destination: the source whose line is still open there.
  std::array<const Source*, 3> line_owners_{};
  bool one_destination_;
  bool failed_ = false;
  std::thread thread_;
};

}  // namespace isomem::run
