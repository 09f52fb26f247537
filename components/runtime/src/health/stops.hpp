// Tells when a process is stopped, as by a scheduler or a debugger: this one, or a peer.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "clock.hpp"

namespace isomem::runtime {

// A monitor that runs is never silent for so long.
inline constexpr std::chrono::seconds kShortestStop{1};

class OwnStops {
 public:
  // Call it at each turn.
  void look(Clock::time_point now) {
    if (now - looked_at_ > kShortestStop) stops_.emplace_back(looked_at_, now);
    looked_at_ = std::max(looked_at_, now);
  }

  Clock::duration between(Clock::time_point from, Clock::time_point to) const {
    Clock::duration sum{};
    for (const auto& [begin, end] : stops_) {
      sum += std::max(std::min(end, to) - std::max(begin, from), Clock::duration::zero());
    }
    return sum;
  }

 private:
  Clock::time_point looked_at_ = Clock::now();
  std::vector<std::pair<Clock::time_point, Clock::time_point>> stops_;
};

// Transports ask, and the monitor pings. It has no lock, since they ask under the proxy's.
class PeerStops {
 public:
  explicit PeerStops(int32_t pes) : pinged_at_(pes) {}

  bool is_stopped(int32_t pe, Clock::time_point now) {
    Clock::time_point pinged = kAnswered;
    if (pinged_at_[pe].compare_exchange_strong(pinged, kWanted)) has_wishes_ = true;
    return pinged != kAnswered && pinged != kWanted && now - pinged > kShortestStop;
  }

  // `ping(pe)` says whether there is a link to send it on.
  template <class Ping>
  void send_pings(Clock::time_point now, Ping ping) {
    if (!has_wishes_.exchange(false)) return;
    for (size_t pe = 0; pe < pinged_at_.size(); ++pe) {
      if (pinged_at_[pe].load() != kWanted) continue;
      pinged_at_[pe] = ping(static_cast<int32_t>(pe)) ? now : kAnswered;
    }
  }

  // It has answered, or its link has broken.
  void clear(int32_t pe) { pinged_at_[pe] = kAnswered; }

 private:
  static constexpr Clock::time_point kAnswered{};
  static constexpr Clock::time_point kWanted = Clock::time_point::max();

  std::vector<std::atomic<Clock::time_point>> pinged_at_;
  std::atomic<bool> has_wishes_ = false;
};

}  // namespace isomem::runtime
