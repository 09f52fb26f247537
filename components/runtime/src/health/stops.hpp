// Detects that this process or a peer is stopped, for example by SIGSTOP or a debugger.
#pragma once

#include <algorithm>
#include <atomic>
#include <isomem/support/stopwatch.hpp>
#include <vector>

#include "clock.hpp"

namespace isomem::runtime {

// Like support::Stopwatch, but it keeps the stops, because a wait's start is known only afterwards.
class StopHistory {
 public:
  // A long gap between two calls counts as a stop.
  void update(Clock::time_point now) {
    if (now - updated_at_ > support::Stopwatch::kLongestGap) stops_.emplace_back(updated_at_, now);
    updated_at_ = std::max(updated_at_, now);
  }

  Clock::duration between(Clock::time_point from, Clock::time_point to) const {
    Clock::duration sum{};
    for (const auto& [begin, end] : stops_) {
      sum += std::max(std::min(end, to) - std::max(begin, from), Clock::duration::zero());
    }
    return sum;
  }

 private:
  Clock::time_point updated_at_ = Clock::now();
  std::vector<std::pair<Clock::time_point, Clock::time_point>> stops_;
};

// Lets a transport ask whether a silent peer is merely stopped. Asking makes the monitor send a
// heartbeat; the peer counts as stopped while the reply is overdue on an unbroken link. This is
// lock-free, because transports ask while holding the proxy's lock.
class StopDetector {
 public:
  explicit StopDetector(int32_t pes) : sent_at_(pes) {}

  bool is_stopped(int32_t pe, Clock::time_point now) {
    Clock::time_point sent = kAlive;
    if (sent_at_[pe].compare_exchange_strong(sent, kRequested)) has_requests_ = true;
    return sent != kAlive && sent != kRequested && now - sent > support::Stopwatch::kLongestGap;
  }

  // `send(pe)` returns whether there is a link to that PE.
  template <class Send>
  void send_heartbeats(Clock::time_point now, Send send) {
    if (!has_requests_.exchange(false)) return;
    for (size_t pe = 0; pe < sent_at_.size(); ++pe) {
      if (sent_at_[pe].load() != kRequested) continue;
      sent_at_[pe] = send(static_cast<int32_t>(pe)) ? now : kAlive;
    }
  }

  // For a PE that has replied, or whose link has broken.
  void clear(int32_t pe) { sent_at_[pe] = kAlive; }

 private:
  static constexpr Clock::time_point kAlive{};
  static constexpr Clock::time_point kRequested = Clock::time_point::max();

  std::vector<std::atomic<Clock::time_point>> sent_at_;
  std::atomic<bool> has_requests_ = false;
};

}  // namespace isomem::runtime
