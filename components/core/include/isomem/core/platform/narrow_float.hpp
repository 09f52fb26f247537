// IEEE half and bfloat16, with no CUDA header. Rounding is to nearest even on both platforms.
#pragma once

#include <isomem/core/platform/platform.hpp>

ISOMEM_BEGIN_CORE

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

ISOMEM_FN float to_float(BFloat16 value) { return bit_cast<float>(uint32_t{value.bits} << 16); }

#if ISOMEM_ON_GPU

ISOMEM_FN float to_float(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

ISOMEM_FN Half to_half(float value) {
  Half narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
}

#else

// Both are free of branches, so that loops over them are vectorised.
inline float to_float(Half value) {
  const uint32_t magnitude = (value.bits & 0x7fffU) << 13;
  // A normal half moves to float's exponent bias; a subnormal one is a multiple of 2^-24.
  const uint32_t normal = magnitude + (magnitude >= 0x0f800000 ? 0x70000000 : 0x38000000);
  const auto tiny = bit_cast<uint32_t>(static_cast<float>(value.bits & 0x3ff) * 0x1p-24F);
  const uint32_t is_tiny = -static_cast<uint32_t>(magnitude < 0x00800000);
  return bit_cast<float>((tiny & is_tiny) | (normal & ~is_tiny) | (value.bits & 0x8000U) << 16);
}

inline Half to_half(float value) {
  const auto bits = bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t rounded = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Beside 0.5, float's last place is 2^-24, so the addition does the rounding.
  const uint32_t tiny = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const uint32_t is_tiny = -static_cast<uint32_t>(magnitude < 0x38800000);
  const uint32_t finite = (tiny & is_tiny) | (smaller<uint32_t>(rounded, 0x7c00) & ~is_tiny);
  const uint32_t not_a_number = -static_cast<uint32_t>(magnitude > 0x7f800000) & 0x7fff;
  return {static_cast<uint16_t>(finite | not_a_number | (bits >> 16 & 0x8000))};
}

#endif

ISOMEM_FN BFloat16 to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  BFloat16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const auto bits = bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return {static_cast<uint16_t>((bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : rounded)};
#endif
}

#if !ISOMEM_ON_GPU
// The sum of two halves, floats or doubles that are given by their bits.
template <class Word>
Word add_as_floats(Word a, Word b) {
  if constexpr (sizeof(Word) == 2) {
    return to_half(to_float(Half{a}) + to_float(Half{b})).bits;
  } else if constexpr (sizeof(Word) == 4) {
    return bit_cast<Word>(bit_cast<float>(a) + bit_cast<float>(b));
  } else {
    return bit_cast<Word>(bit_cast<double>(a) + bit_cast<double>(b));
  }
}
#endif

ISOMEM_END_CORE
