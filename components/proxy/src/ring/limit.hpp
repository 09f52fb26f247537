// Backpressure: how many requests may be queued in the proxy before it stops reading the ring.
//
// A short queue is fastest. But all kernels share the ring, so if requests for a stalled PE fill
// it, those behind them get through only if the proxy queues more. The limit therefore grows.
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
  explicit RingLimit(uint64_t max_count) : max_(max_count) {}

  // Whether to read more. The limit doubles each time it has blocked the ring for a millisecond.
  bool admits(uint64_t queued) {
    if (queued < kUsualQueuedTasks) limit_ = kUsualQueuedTasks;
    if (queued < limit_) {
      full_since_.reset();
      return true;
    }
    const Clock::time_point now = Clock::now();
    if (!full_since_) full_since_ = now;
    if (now - *full_since_ >= kTimeBeforeDoubling) limit_ = std::min(2 * limit_, max_);
    return false;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kTimeBeforeDoubling{1};

  uint64_t max_;
  uint64_t limit_ = kUsualQueuedTasks;
  std::optional<Clock::time_point> full_since_;
};

}  // namespace isomem::proxy
