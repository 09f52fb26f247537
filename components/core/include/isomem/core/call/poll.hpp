// How a call that returns without what it looked for lets the host see a loop of such calls.
#pragma once

#include <isomem/core/call/call.hpp>

ISOMEM_BEGIN_CORE

// The watch is across the bus, so kernels look at it for a thousandth of their time.
ISOMEM_FN bool is_time_to_show_poll() {
#if ISOMEM_ON_GPU
  uint32_t ticks;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(ticks));
  return __builtin_expect((ticks & 0x3ff000) == 0, 0);
#else
  return true;
#endif
}

// See isomem_watch. It calls no cold function, which would cost a polling kernel registers.
template <class Seen>
ISOMEM_FN void show_vain_poll(Call call, uint64_t subject, Seen seen) {
  if (!is_time_to_show_poll()) return;
  isomem_watch* const watch = call.state.watch;
  if (watch == nullptr) return;
  const uint64_t wanted = load_relaxed(&watch->wanted_poll);
  if (wanted != subject && wanted != ISOMEM_ANY_POLL) return;
  store_relaxed(&watch->polled_value, static_cast<uint64_t>(seen()));
  store_relaxed(&watch->polled_subject, subject);
}

// A program may reset a flag and poll it anew. Kernels would rarely look in time, so they do not.
ISOMEM_FN void show_met_poll([[maybe_unused]] Call call, [[maybe_unused]] uint64_t subject) {
#if !ISOMEM_ON_GPU
  isomem_watch* const watch = call.state.watch;
  if (watch != nullptr && load_relaxed(&watch->wanted_poll) == subject) {
    store_relaxed(&watch->wanted_poll, uint64_t{0});
  }
#endif
}

ISOMEM_END_CORE
