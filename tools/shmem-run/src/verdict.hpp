// Which of the things that went wrong came first, and so is the job's result.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace isomem::run {

// A dying PE's socket closes before its exit status can be had, and in between other PEs may fail
// because of it. So its place in the order is kept from the moment that it was missed.
class Verdict {
 public:
  struct Cause {
    int exit_code;
    std::string text;  // Empty if there is nothing to tell.
  };

  bool is_blank() const { return entries_.empty(); }

  void suspect(int pe) { entries_.push_back({pe, std::nullopt}); }

  void acquit(int pe) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.pe == pe && !entry.cause; });
  }

  // `pe` is -1 for a cause that is no PE's end.
  void record(int pe, const Cause& cause) {
    suspect(pe);
    for (Entry& entry : entries_) {
      if (entry.pe == pe && !entry.cause) entry.cause = cause;
    }
  }

  // Empty while nothing has gone wrong, or the first suspect is still running.
  std::optional<Cause> first_cause() const {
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
