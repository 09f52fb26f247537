// What the catalogue's entries need in order to compile: the API, and values to and from bits.
#pragma once

#include <nvshmem.h>

#include <cstring>
#include <type_traits>

#include "harness/function.hpp"

#ifdef __CUDACC__
#define ON_EITHER_SIDE __host__ __device__
#else
#define ON_EITHER_SIDE
#endif

namespace conformance {

#ifdef ISOMEM_NO_CUDA_HEADERS
using Half = isomem_half;
using Bfloat16 = isomem_bfloat16;
#else
using Half = half;
using Bfloat16 = __nv_bfloat16;
#endif

template <size_t kBytes>
struct Raw {
  char bytes[kBytes];
};

template <class T>
constexpr Kind kind_of() {
  if (std::is_same_v<T, Bfloat16>) return Kind::kBfloat;
  if (std::is_same_v<T, Half> || std::is_floating_point_v<T>) return Kind::kFloat;
  if (std::is_signed_v<T>) return Kind::kSigned;
  return std::is_unsigned_v<T> ? Kind::kUnsigned : Kind::kRaw;
}

template <class T>
constexpr Type kType{sizeof(T), kind_of<T>()};

template <class Declared, class Returned>
ON_EITHER_SIDE uint64_t bits_of(Returned value) {
  static_assert(std::is_same_v<Declared, Returned>, "the function returns another type");
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(Returned));
  return bits;
}

template <class T>
ON_EITHER_SIDE T from_bits(uint64_t bits) {
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

}  // namespace conformance
