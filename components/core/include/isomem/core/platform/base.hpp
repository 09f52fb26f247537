// The namespace of core, and the word types that both platforms' primitives work on.
#pragma once

#include <isomem/abi/state.h>

// Initialisers leave fields zero, and conditions avoid branches, on purpose. module_state is
// defined by a later header.
#ifdef __clang__
#define ISOMEM_PUSH_WARNINGS                                                   \
  _Pragma("clang diagnostic push")                                             \
      _Pragma("clang diagnostic ignored \"-Wmissing-field-initializers\"")     \
          _Pragma("clang diagnostic ignored \"-Wbitwise-instead-of-logical\"") \
              _Pragma("clang diagnostic ignored \"-Wundefined-inline\"")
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
