// How many requests may wait in the proxy before it stops reading the ring.
//
// A short queue is the fastest. But all threads share the ring, so when a stalled PE or queue has
// filled it, the requests behind get through only if the proxy takes in those ahead of them.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

namespace isomem::proxy {

inline constexpr uint64_t kUsualQueuedTasks = 16384;
inline constexpr uint64_t kMaxQueuedTasks = 1 << 20;

class RingLimit {
 public:
  explicit RingLimit(uint64_t most) : most_(most) {}

  // The limit doubles whenever it has kept the ring unread for a while.
  bool admits(uint64_t queued) {
    if (queued < kUsualQueuedTasks) limit_ = kUsualQueuedTasks;
    if (queued < limit_) {
      full_since_.reset();
      return true;
    }
    const Clock::time_point now = Clock::now();
    if (!full_since_) full_since_ = now;
    if (now - *full_since_ >= kPatience) limit_ = std::min(2 * limit_, most_);
    return false;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPatience{1};

  uint64_t most_;
  uint64_t limit_ = kUsualQueuedTasks;
  std::optional<Clock::time_point> full_since_;
};

}  // namespace isomem::proxy
