// The few primitives that differ between GPU and CPU. Everything else in core is written once.
//
// Both platforms offer these on words of 1, 2, 4 or 8 bytes, always at system scope:
// - load_relaxed, load_acquire, store_relaxed and store_release.
// - load_polled, to spin on any number of flags, and then one acquire_polled for all of them.
// - fence_release once, and then store_after_fence for any number of flags.
//
// The CPU makes each access of those last two pairs an acquire or a release, because
// ThreadSanitizer does not understand fences.
#pragma once

#ifdef __CUDACC__
#include <isomem/core/platform/gpu.cuh>
#else
#include <isomem/core/platform/cpu.hpp>
#endif

ISOMEM_BEGIN_CORE

template <class To, class From>
ISOMEM_FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  copy_object(&to, &from, sizeof to);
  return to;
}

template <class T>
ISOMEM_FN T smaller(T a, T b) {
  return b < a ? b : a;
}

// Makes the compiler reload values from the stack after this point, which frees their registers.
ISOMEM_FN void compiler_barrier() { asm volatile("" ::: "memory"); }

ISOMEM_FN uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// Adds a byte offset to a pointer. The GPU does it on a char*, because a cast to an integer would
// lose the pointer's address space.
template <class T>
ISOMEM_FN T* offset_by(T* pointer, int64_t bytes) {
#if ISOMEM_ON_GPU
  return reinterpret_cast<T*>(const_cast<char*>(reinterpret_cast<const char*>(pointer)) + bytes);
#else
  return reinterpret_cast<T*>(address_of(pointer) + bytes);  // An empty operand may be null.
#endif
}

ISOMEM_END_CORE
