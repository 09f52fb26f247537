// Times a wait that looks often, without the time for which its process is stopped.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace isomem::support {

class Stopwatch {
 public:
  using Clock = std::chrono::steady_clock;

  Clock::duration elapsed(Clock::time_point now = Clock::now()) {
    constexpr Clock::duration kLongestGap = std::chrono::seconds(1);
    return elapsed_ += std::min(now - std::exchange(looked_at_, now), kLongestGap);
  }

 private:
  Clock::time_point looked_at_ = Clock::now();
  Clock::duration elapsed_{};
};

}  // namespace isomem::support
