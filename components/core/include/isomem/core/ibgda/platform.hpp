// What the NIC's queues need beyond platform.hpp.
#pragma once

#include <isomem/core/proxy/ring_platform.hpp>

ISOMEM_BEGIN_CORE

#if ISOMEM_ON_GPU

ISOMEM_FN uint32_t big_endian(uint32_t value) { return __byte_perm(value, 0, 0x0123); }
ISOMEM_FN uint32_t trailing_ones(uint32_t bits) { return __clz(__brev(~bits)); }

ISOMEM_FN uint32_t take_ticket(uint32_t* counter) { return atomicAdd(counter, 1); }

ISOMEM_FN void store_to_device(uint64_t* reg, uint64_t value) { store_release(reg, value); }

// Threads that may make one call together have one number.
ISOMEM_FN uint32_t group_number() { return blockIdx.x + blockIdx.y + blockIdx.z; }
ISOMEM_FN uint32_t thread_number() { return threadIdx.x; }

#else

inline uint32_t big_endian(uint32_t value) { return __builtin_bswap32(value); }
inline uint32_t trailing_ones(uint32_t bits) { return __builtin_ctzll(~uint64_t{bits}); }

inline uint32_t take_ticket(uint32_t* counter) {
  return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

// A NIC's page combines writes, which ordinary fences neither order nor push out.
inline void order_device_writes() {
#if defined(__x86_64__)
  __builtin_ia32_sfence();
#elif defined(__aarch64__)
  asm volatile("dsb st" ::: "memory");
#else
  fence_seq_cst();
#endif
}

inline void store_to_device(uint64_t* reg, uint64_t value) {
  order_device_writes();
  store_release(reg, value);
  order_device_writes();
}

inline uint32_t thread_number() {
  static uint32_t threads = 0;
  thread_local const uint32_t number = take_ticket(&threads);
  return number;
}
inline uint32_t group_number() { return thread_number(); }

#endif

ISOMEM_FN bool try_to_lock(uint32_t* lock) {
  return load_relaxed(lock) == 0 && modify<ISOMEM_ATOMIC_SWAP, true>(lock, 1U, 0U) == 0;
}
ISOMEM_FN void unlock(uint32_t* lock) { store_release(lock, 0U); }

ISOMEM_END_CORE
