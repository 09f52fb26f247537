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

#include <isomem/abi/state.h>

// Initialisers leave fields zero, and conditions avoid branches, on purpose.
#ifdef __clang__
#define ISOMEM_PUSH_WARNINGS                                               \
  _Pragma("clang diagnostic push")                                         \
      _Pragma("clang diagnostic ignored \"-Wmissing-field-initializers\"") \
          _Pragma("clang diagnostic ignored \"-Wbitwise-instead-of-logical\"")
#define ISOMEM_POP_WARNINGS _Pragma("clang diagnostic pop")
#else
#define ISOMEM_PUSH_WARNINGS
#define ISOMEM_POP_WARNINGS
#endif

// The namespace carries the version, because one program may link code that was inlined from the
// headers of two minor versions.
#define ISOMEM_JOIN_VERSION(major, minor) v##major##_##minor
#define ISOMEM_VERSION_NAMESPACE(major, minor) ISOMEM_JOIN_VERSION(major, minor)
#define ISOMEM_BEGIN_CORE  \
  ISOMEM_PUSH_WARNINGS     \
  namespace isomem::core { \
  inline namespace ISOMEM_VERSION_NAMESPACE(ISOMEM_ABI_MAJOR, ISOMEM_ABI_MINOR) {
#define ISOMEM_END_CORE \
  }                     \
  }                     \
  ISOMEM_POP_WARNINGS

ISOMEM_BEGIN_CORE

// The widest load or store. Only each 8-byte half is guaranteed to be single-copy atomic.
struct alignas(16) Vector {
  uint64_t low;
  uint64_t high;
};

// clang-format off
template <size_t kBytes> struct Sized;
template <> struct Sized<1> { using Unsigned = uint8_t; using Signed = int8_t; };
template <> struct Sized<2> { using Unsigned = uint16_t; using Signed = int16_t; };
template <> struct Sized<4> { using Unsigned = uint32_t; using Signed = int32_t; };
template <> struct Sized<8> { using Unsigned = uint64_t; using Signed = int64_t; };
// clang-format on

template <class T>
using WordOf = typename Sized<sizeof(T)>::Unsigned;

ISOMEM_END_CORE

#ifdef __CUDACC__
#include <isomem/core/platform/gpu.hpp>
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
