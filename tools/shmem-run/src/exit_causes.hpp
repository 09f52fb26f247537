// Orders the failures of a job, since the first of them decides shmem-run's exit code.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace isomem::run {

// A dying PE's socket closes before waitpid gives its status, and other PEs may fail because of it
// in between. So a PE's place in the order is reserved as soon as its socket closes.
class ExitCauses {
 public:
  static constexpr int kNoPe = -1;  // For a cause other than the exit of a PE.

  struct Cause {
    int exit_code;
    std::string text;  // Empty if there is nothing to print.
  };

  bool empty() const { return entries_.empty(); }

  void reserve_place(int pe) { entries_.push_back({pe, std::nullopt}); }

  // For a PE that turns out not to have failed.
  void release_place(int pe) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.pe == pe && !entry.cause; });
  }

  void record(int pe, const Cause& cause) {
    reserve_place(pe);
    for (Entry& entry : entries_) {
      if (entry.pe == pe && !entry.cause) entry.cause = cause;
    }
  }

  // Returns nothing while nothing has failed, or while the PE in first place has not been reaped.
  std::optional<Cause> first() const {
    return entries_.empty() ? std::nullopt : entries_.front().cause;
  }

 private:
  struct Entry {
    int pe;
    std::optional<Cause> cause;
  };
  std::vector<Entry> entries_;
};

}  // namespace isomem::run
