// Settings and counters that all the software NICs of a process share, for tests.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace soft_nic {

struct Controls {
  std::atomic<bool> paused = false;      // No doorbell is served.
  std::atomic<uint32_t> paused_qpn = 0;  // The same, for this QP alone.
  // How long a write to a heap may stay pending if no read flushes it.
  std::atomic<std::chrono::microseconds> write_delay = std::chrono::microseconds(50);
  std::atomic<bool> big_endian_atomics = false;  // InfiniBand's own byte order.
  std::atomic<bool> is_mlx5 = true;
  std::atomic<uint32_t> max_message_bytes = 1 << 20;

  std::atomic<int> live_objects = 0;
  std::atomic<uint64_t> doorbells = 0;
  std::atomic<uint64_t> wqes = 0;
  std::atomic<uint64_t> inline_wqes = 0;
  std::atomic<uint64_t> cqes = 0;
};

inline Controls controls;

// This thread's n-th verbs call from now fails, if n is positive.
inline thread_local int calls_until_failure = 0;
inline thread_local const char* failed_call = nullptr;

}  // namespace soft_nic
