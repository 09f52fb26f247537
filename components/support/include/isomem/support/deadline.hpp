// Deadlines, and waiting for one descriptor until a deadline.
#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace isomem::support {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline kNever = Deadline::max();

inline Deadline seconds_from_now(double seconds) {
  constexpr double kTooLongForTheClock = 1e9;
  if (seconds > kTooLongForTheClock) return kNever;
  return Deadline::clock::now() +
         std::chrono::ceil<Deadline::duration>(std::chrono::duration<double>(seconds));
}

// The timeout that makes poll() return at `deadline`. It is at most an hour, or -1 for kNever.
inline int milliseconds_until(Deadline deadline) {
  if (deadline == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, 3'600'000));
}

// Waits for poll()'s `events`. Returns false if the deadline or a signal came first.
inline bool wait_for(int descriptor, short events, Deadline deadline) {
  pollfd wanted{descriptor, events, 0};
  return ::poll(&wanted, 1, milliseconds_until(deadline)) > 0;
}

}  // namespace isomem::support
