// What the ring needs beyond platform.hpp.
#pragma once

#include <isomem/core/platform/platform.hpp>

ISOMEM_BEGIN_CORE

// Only one GPU's threads use the ring's counters, so GPU scope is enough for them.
#if ISOMEM_ON_GPU

ISOMEM_FN uint64_t take_tickets(uint64_t* counter, uint64_t count) {
  uint64_t first;
  asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %2; // same GPU"
               : "=l"(first)
               : "l"(counter), "l"(count)
               : "memory");
  return first;
}

ISOMEM_FN void raise_relaxed(uint64_t* counter, uint64_t value) {
  asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1; // same GPU" ::"l"(counter), "l"(value)
               : "memory");
}

ISOMEM_FN void raise_release(uint64_t* counter, uint64_t value) {
  asm volatile("red.release.gpu.global.max.u64 [%0], %1; // same GPU" ::"l"(counter), "l"(value)
               : "memory");
}

// Turns an earlier load_flagged into an acquire. Before sm_90 that takes a full acq_rel fence.
ISOMEM_FN void acquire_flagged() { ISOMEM_HAS_ONE_WAY_FENCES ? acquire_polled() : fence_release(); }

// Sleeps, so that a waiting thread does not slow down those ahead of it.
ISOMEM_FN void backoff(uint32_t nanoseconds) {
  asm volatile("nanosleep.u32 %0;" ::"r"(smaller(nanoseconds, 30000U)));
}

// Whether the proxy's DMA can reach the address. PTX counts constants and kernel parameters as
// global memory, but DMA cannot reach them.
ISOMEM_FN bool proxy_can_address(uint64_t address) {
  uint32_t can;
  asm("{ .reg .pred global, constant, parameter;"
      "isspacep.global global, %1; isspacep.const constant, %1; isspacep.param parameter, %1;"
      "or.pred constant, constant, parameter; and.pred global, global, !constant;"
      "selp.u32 %0, 1, 0, global; }"
      : "=r"(can)
      : "l"(address));
  return can != 0;
}

#else

inline uint64_t take_tickets(uint64_t* counter, uint64_t count) {
  return __atomic_fetch_add(counter, count, __ATOMIC_RELAXED);
}

inline void raise_release(uint64_t* counter, uint64_t value) {
  uint64_t old = load_relaxed(counter);
  while (!__atomic_compare_exchange_n(counter, &old, old < value ? value : old, true,
                                      __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
}

inline void raise_relaxed(uint64_t* counter, uint64_t value) { raise_release(counter, value); }
inline void acquire_flagged() {}
inline void backoff(uint32_t) {}
inline bool proxy_can_address(uint64_t) { return true; }

#endif

// Up to 8 bytes of the thread's own memory, at any alignment.
ISOMEM_FN uint64_t gather_bytes(uint64_t address, int32_t count) {
  if (count >= 8 && address % 8 == 0) return load_own_data(reinterpret_cast<uint64_t*>(address));
  uint64_t bytes = 0;
  ISOMEM_NO_UNROLL
  for (int32_t at = smaller(count, 8) - 1; at >= 0; --at) {
    bytes = bytes << 8 | load_own_data(reinterpret_cast<uint8_t*>(address + at));
  }
  return bytes;
}

ISOMEM_FN void scatter_bytes(uint64_t address, int32_t count, uint64_t bytes) {
  if (count >= 8 && address % 8 == 0)
    return store_data(reinterpret_cast<uint64_t*>(address), bytes);
  ISOMEM_NO_UNROLL
  for (int32_t at = 0; at < smaller(count, 8); ++at, bytes >>= 8) {
    store_data(reinterpret_cast<uint8_t*>(address + at), static_cast<uint8_t>(bytes));
  }
}

ISOMEM_END_CORE
