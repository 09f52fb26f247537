// The built-in operators of reductions.
// A NaN wins a minimum or maximum, whichever member has it.
#pragma once

#include <isomem/core/platform/narrow_float.hpp>

ISOMEM_BEGIN_CORE

// How to do arithmetic on a type. Short unsigned types are widened to unsigned, since promotion to
// int could overflow.
template <class T>
struct Arithmetic {
  ISOMEM_FN static auto widen(T value) { return value * 1U; }
  template <class Wide>
  ISOMEM_FN static T narrow(Wide value) {
    return static_cast<T>(value);
  }
  ISOMEM_FN static bool less(T a, T b) { return a < b; }
};

template <>
struct Arithmetic<Half> {
  ISOMEM_FN static float widen(Half value) { return to_float(value); }
  ISOMEM_FN static Half narrow(float value) { return to_half(value); }
  ISOMEM_FN static bool less(Half a, Half b) { return to_float(a) < to_float(b); }
};

template <>
struct Arithmetic<BFloat16> {
  ISOMEM_FN static float widen(BFloat16 value) { return to_float(value); }
  ISOMEM_FN static BFloat16 narrow(float value) { return to_bfloat16(value); }
  ISOMEM_FN static bool less(BFloat16 a, BFloat16 b) { return to_float(a) < to_float(b); }
};

template <class T>
ISOMEM_FN bool is_nan(T value) {
  const auto wide = Arithmetic<T>::widen(value);
  return wide != wide;  // NOLINT(misc-redundant-expression)
}

// kSigned: whether the operator tells signed from unsigned. If not, both share the unsigned code.
#define ISOMEM_OPERATOR(Name, is_signed, expression) \
  struct Name {                                      \
    static constexpr bool kSigned = is_signed;       \
    template <class T, class A = Arithmetic<T>>      \
    ISOMEM_FN T operator()(T a, T b) const {         \
      return expression;                             \
    }                                                \
  }

ISOMEM_OPERATOR(Sum, false, A::narrow(A::widen(a) + A::widen(b)));
ISOMEM_OPERATOR(Product, false, A::narrow(A::widen(a) * A::widen(b)));
ISOMEM_OPERATOR(Minimum, true, A::less(b, a) || is_nan(b) ? b : a);
ISOMEM_OPERATOR(Maximum, true, A::less(a, b) || is_nan(b) ? b : a);
ISOMEM_OPERATOR(BitAnd, false, A::narrow(a& b));
ISOMEM_OPERATOR(BitOr, false, A::narrow(a | b));
ISOMEM_OPERATOR(BitXor, false, A::narrow(a ^ b));

#undef ISOMEM_OPERATOR

// Sums and products of 16-bit floats accumulate in float, and are rounded once at the end.
template <class T, class Operator>
inline constexpr bool kAccumulatesInFloat = false;
// clang-format off
template <> inline constexpr bool kAccumulatesInFloat<Half, Sum> = true;
template <> inline constexpr bool kAccumulatesInFloat<Half, Product> = true;
template <> inline constexpr bool kAccumulatesInFloat<BFloat16, Sum> = true;
template <> inline constexpr bool kAccumulatesInFloat<BFloat16, Product> = true;
// clang-format on

// How a reduction keeps one element's running total.
template <class T, bool kInFloat>
struct Accumulator {
  using Total = T;
  // NOLINTBEGIN(bugprone-return-const-ref-from-parameter): an element may be large.
  ISOMEM_FN static const T& widen(const T& value) { return value; }
  ISOMEM_FN static const T& narrow(const T& total) { return total; }
  // NOLINTEND(bugprone-return-const-ref-from-parameter)
};

template <class T>
struct Accumulator<T, true> : Arithmetic<T> {
  using Total = float;
};

struct alignas(16) ValueAndIndex {
  double value;
  double index;
};

struct MaximumWithIndex {
  ISOMEM_FN ValueAndIndex operator()(ValueAndIndex a, ValueAndIndex b) const {
    if (is_nan(b.value)) return !is_nan(a.value) || b.index < a.index ? b : a;
    return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
  }
};

// The numbers of operators and types in a collective's signature. describe.hpp has their names.
template <class Operator>
inline constexpr uint32_t kOperatorNumber = 0;
template <>
inline constexpr uint32_t kOperatorNumber<Sum> = 1;
template <>
inline constexpr uint32_t kOperatorNumber<Product> = 2;
template <>
inline constexpr uint32_t kOperatorNumber<Minimum> = 3;
template <>
inline constexpr uint32_t kOperatorNumber<Maximum> = 4;
template <>
inline constexpr uint32_t kOperatorNumber<BitAnd> = 5;
template <>
inline constexpr uint32_t kOperatorNumber<BitOr> = 6;
template <>
inline constexpr uint32_t kOperatorNumber<BitXor> = 7;
template <>
inline constexpr uint32_t kOperatorNumber<MaximumWithIndex> = 8;

template <class T>
inline constexpr uint32_t kTypeNumber = T(-1) < T(1) ? 2 : 1;
template <>
inline constexpr uint32_t kTypeNumber<Half> = 3;
template <>
inline constexpr uint32_t kTypeNumber<BFloat16> = 4;
template <>
inline constexpr uint32_t kTypeNumber<float> = 5;
template <>
inline constexpr uint32_t kTypeNumber<double> = 6;
template <>
inline constexpr uint32_t kTypeNumber<ValueAndIndex> = 7;

template <class T, class Operator, uint32_t kOperator = kOperatorNumber<Operator>>
inline constexpr uint32_t kReductionNumber = kOperator * 16 + kTypeNumber<T>;
template <class T, class Operator>
inline constexpr uint32_t kReductionNumber<T, Operator, 0> = 0;
// clang-format on

ISOMEM_END_CORE
