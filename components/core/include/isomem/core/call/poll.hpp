// Lets the host notice a program that spins in its own loop of test calls. Such a loop never enters
// spin_until, so it would otherwise hang in silence after a peer has left.
#pragma once

#include <isomem/core/call/call.hpp>

ISOMEM_BEGIN_CORE

// The report queue is in host memory, so kernels sample it for only a thousandth of the time.
ISOMEM_FN bool should_record_poll() {
#if ISOMEM_ON_GPU
  uint32_t ticks;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(ticks));
  return __builtin_expect((ticks & 0x3ff000) == 0, 0);
#else
  return true;
#endif
}

// Records that a test found nothing, if the host has asked for that in `wanted_poll`. It calls no
// cold function, which would cost a polling kernel registers.
template <class Seen>
ISOMEM_FN void record_failed_poll(Call call, uint64_t subject, Seen seen) {
  if (!should_record_poll()) return;
  isomem_report_queue* const report_queue = call.state.report_queue;
  if (report_queue == nullptr) return;
  const uint64_t wanted = load_relaxed(&report_queue->wanted_poll);
  if (wanted != subject && wanted != ISOMEM_ANY_POLL) return;
  store_relaxed(&report_queue->polled_value, static_cast<uint64_t>(seen()));
  store_relaxed(&report_queue->polled_subject, subject);
}

// Tells the host that the test succeeded, since the program may reset the flag and poll it again.
// Kernels skip this, because their sampling would almost always miss the moment.
ISOMEM_FN void record_successful_poll([[maybe_unused]] Call call,
                                      [[maybe_unused]] uint64_t subject) {
#if !ISOMEM_ON_GPU
  isomem_report_queue* const report_queue = call.state.report_queue;
  if (report_queue != nullptr && load_relaxed(&report_queue->wanted_poll) == subject) {
    store_relaxed(&report_queue->wanted_poll, uint64_t{0});
  }
#endif
}

ISOMEM_END_CORE
