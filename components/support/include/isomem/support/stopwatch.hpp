// Measures a wait, leaving out the time for which the process was stopped (SIGSTOP, a debugger).
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace isomem::support {

class Stopwatch {
 public:
  using Clock = std::chrono::steady_clock;

  // A longer gap between two readings is taken for a stop of the process, and counts as only this
  // much. A waiter must therefore read the stopwatch more often.
  static constexpr Clock::duration kLongestGap = std::chrono::seconds(1);

  Clock::duration elapsed(Clock::time_point now = Clock::now()) {
    return elapsed_ += std::min(now - std::exchange(read_at_, now), kLongestGap);
  }

 private:
  Clock::time_point read_at_ = Clock::now();
  Clock::duration elapsed_{};
};

}  // namespace isomem::support
