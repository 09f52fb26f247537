// The 16-bit floats, the operators and the reducers, against plain arithmetic.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <isomem/core/collective/array_reducer.hpp>
#include <isomem/core/collective/operators.hpp>
#include <vector>

namespace isomem::core::tests {
namespace {

// Decodes a value by the format's definition. The bits of infinity decode to the next power of two
// above the largest finite value.
float magnitude_of(uint32_t bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = static_cast<int>(bits >> fraction_bits);
  const uint32_t fraction =
      bits % (1U << fraction_bits) + (exponent != 0 ? 1U << fraction_bits : 0);
  return std::ldexp(static_cast<float>(fraction), std::max(exponent, 1) - bias - fraction_bits);
}

template <class Narrow>
void check_every_value(int fraction_bits, Narrow (*narrow)(float)) {
  const uint32_t infinity = 0x7fff >> fraction_bits << fraction_bits;
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const uint32_t unsigned_bits = bits & 0x7fff;
    const float sign = bits == unsigned_bits ? 1 : -1;
    const float wide = to_float(Narrow{static_cast<uint16_t>(bits)});
    if (unsigned_bits > infinity) {
      ASSERT_TRUE(std::isnan(wide) && std::isnan(to_float(narrow(wide)))) << bits;
      continue;
    }
    const float size =
        unsigned_bits < infinity ? magnitude_of(unsigned_bits, fraction_bits) : INFINITY;
    ASSERT_EQ(bit_cast<uint32_t>(wide), bit_cast<uint32_t>(sign * size)) << bits;
    ASSERT_EQ(narrow(wide).bits, bits);
    if (unsigned_bits == infinity) continue;

    const uint32_t even = unsigned_bits & ~1U;
    const float step = magnitude_of(even + 1, fraction_bits) - magnitude_of(even, fraction_bits);
    const float tie = sign * (size + step / 2);
    ASSERT_EQ(narrow(tie).bits, bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(narrow(std::nextafter(tie, sign * INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(narrow(std::numeric_limits<float>::max()).bits, infinity);
  EXPECT_EQ(narrow(-std::numeric_limits<float>::denorm_min()).bits, 0x8000);
  EXPECT_TRUE(std::isnan(to_float(narrow(bit_cast<float>(0x7f800001)))));
}

TEST(NarrowFloats, EveryHalfWidensAndRounds) { check_every_value(10, to_half); }
TEST(NarrowFloats, EveryBFloat16WidensAndRounds) { check_every_value(7, to_bfloat16); }

struct Buffers {
  char* at[3];
  int count;

  char* operator[](int index) const { return at[index]; }
  uint64_t differing_bits(uint64_t address) const {
    uint64_t bits = 0;
    for (int index = 0; index < count; ++index) bits |= address_of(at[index]) ^ address;
    return bits;
  }
};

// Folds three inputs into two outputs. The first output is also the last input, and the second may
// be misaligned.
template <class T, class Reducer, class Make, class Reference>
void check_fold(const Reducer& reducer, uint32_t lanes, size_t count, size_t first, size_t skew,
                Make make, Reference reference) {
  const size_t pitch = (count + 32) / 16 * 16 + 16;
  std::vector<T> memory(4 * pitch);
  for (size_t at = 0; at < memory.size(); ++at) memory[at] = make(int(at * 37 % 23) - 11);
  const size_t start[] = {first, pitch + first + skew, 2 * pitch + first,
                          3 * pitch + first + count % 3};
  std::vector<T> expected = memory;
  for (size_t at = 0; at < count; ++at) {
    expected[start[2] + at] = expected[start[3] + at] =
        reference(memory[start[0] + at], memory[start[1] + at], memory[start[2] + at]);
  }
  const auto buffer = [&](int index) { return reinterpret_cast<char*>(&memory[start[index]]); };
  for (uint32_t rank = 0; rank < lanes; ++rank) {
    reducer.fold({rank, lanes}, Buffers{{buffer(0), buffer(1), buffer(2)}, 3},
                 Buffers{{buffer(2), buffer(3)}, 2}, count * sizeof(T));
  }
  EXPECT_EQ(std::memcmp(static_cast<void*>(memory.data()), expected.data(), 4 * pitch * sizeof(T)),
            0)
      << count << " elements from " << first << ", skewed by " << skew;
}

template <class T, class Operator>
void check_operator(T (*make)(int), T (*reference)(T, T, T)) {
  SCOPED_TRACE(__PRETTY_FUNCTION__);
  const ElementReducer<T, Operator> reducer{};
  for (const size_t count : {0, 1, 2, 15, 16, 17, 49, 97, 130}) {
    for (size_t layout = 0; layout < 6; ++layout) {
      check_fold<T>(reducer, layout % 2 * 2 + 1, count, layout % 3, layout / 5, make, reference);
    }
  }
  if constexpr (sizeof(T) <= 8) {
    const auto word = [](T value) { return uint64_t{bit_cast<WordOf<T>>(value)}; };
    const Vector two = reducer.add_word({word(make(-7))}, word(make(5)), sizeof(T), {true, false});
    EXPECT_EQ(reducer.add_word(two, word(make(3)), sizeof(T), {false, true}).low,
              word(reference(make(-7), make(5), make(3))));
  }
}

template <class T>
T scaled(int value) {
  return static_cast<T>(value * int64_t{2731});
}
Half half_of(int value) { return to_half(value / 7.0F); }
BFloat16 bfloat16_of(int value) { return to_bfloat16(value / 7.0F); }

#define CHECK_OPERATOR(T, Operator, make, result)           \
  check_operator<T, Operator>(make, [](T x, T y, T z) {     \
    const auto step = [](T a, T b) -> T { return result; }; \
    return step(step(x, y), z);                             \
  })

TEST(Reducers, EveryOperatorMatchesPlainArithmetic) {
  CHECK_OPERATOR(uint8_t, Sum, scaled, (a + b) % 256);
  CHECK_OPERATOR(
      float, Sum, [](int value) { return value / 7.0F; }, a + b);
  check_operator<Half, Sum>(half_of, [](Half a, Half b, Half c) {
    return to_half(to_float(a) + to_float(b) + to_float(c));
  });
  CHECK_OPERATOR(uint16_t, Product, scaled, uint64_t{a} * b % 65536);
  CHECK_OPERATOR(double, Product, scaled, a* b);
  check_operator<BFloat16, Product>(bfloat16_of, [](BFloat16 a, BFloat16 b, BFloat16 c) {
    return to_bfloat16(to_float(a) * to_float(b) * to_float(c));
  });
  CHECK_OPERATOR(int8_t, Minimum, scaled, std::min(a, b));
  CHECK_OPERATOR(Half, Minimum, half_of, to_half(std::min(to_float(a), to_float(b))));
  CHECK_OPERATOR(uint64_t, Maximum, scaled, std::max(a, b));
  CHECK_OPERATOR(BFloat16, Maximum, bfloat16_of, to_bfloat16(std::max(to_float(a), to_float(b))));
  CHECK_OPERATOR(uint32_t, BitAnd, scaled, a & b);
  CHECK_OPERATOR(uint16_t, BitOr, scaled, a | b);
  CHECK_OPERATOR(uint64_t, BitXor, scaled, a ^ b);
  const auto located = [](int value) { return ValueAndIndex{double(value % 2), double(value)}; };
  CHECK_OPERATOR(ValueAndIndex, MaximumWithIndex, located,
                 std::pair(a.value, -a.index) < std::pair(b.value, -b.index) ? b : a);
}

TEST(Reducers, ANanWinsFromEitherSide) {
  for (const auto& [a, b] : {std::pair(NAN, 1.0F), std::pair(1.0F, NAN)}) {
    EXPECT_TRUE(std::isnan(Minimum()(a, b)));
    EXPECT_TRUE(std::isnan(Maximum()(double{a}, double{b})));
    EXPECT_TRUE(std::isnan(to_float(Maximum()(to_half(a), to_half(b)))));
    EXPECT_TRUE(std::isnan(to_float(Minimum()(to_bfloat16(a), to_bfloat16(b)))));
    EXPECT_EQ(MaximumWithIndex()({a, 0}, {b, 1}).index, std::isnan(a) ? 0 : 1);
  }
  EXPECT_EQ(MaximumWithIndex()({NAN, 7}, {NAN, 3}).index, 3);
}

template <size_t kBytes>
void check_array_reducer(size_t count) {
  using T = std::array<uint8_t, kBytes>;
  static constexpr auto kMix = [](T a, T b) {
    for (size_t at = 0; at < kBytes; ++at) a[at] = a[at] * 3 + b[at];
    return a;
  };
  const auto combine = [](const void*, void* out, const void* a, const void* b, size_t n) {
    const auto* const left = static_cast<const T*>(a);
    std::transform(left, left + n, static_cast<const T*>(b), static_cast<T*>(out), kMix);
  };
  const auto make = [](int value) { return T{static_cast<uint8_t>(value), 1}; };
  check_fold<T>(ArrayReducer{combine, nullptr, kBytes}, 1, count, 0, 1, make,
                [](T a, T b, T c) { return kMix(kMix(a, b), c); });
}

TEST(Reducers, ArrayReducerTakesElementsThatDoNotDivideOrFitItsChunk) {
  check_array_reducer<3>(ArrayReducer::kChunkBytes);
  check_array_reducer<ArrayReducer::kChunkBytes + 1>(3);
}

}  // namespace
}  // namespace isomem::core::tests
