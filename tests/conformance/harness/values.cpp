// Generates test data, and computes the expected results.
#include "harness/values.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace conformance {
namespace {

// Long operands repeat after this many elements, a prime, to keep the reference cheap.
constexpr size_t kPeriod = 509;

int fraction_bits(Type type) {
  if (type.kind == Kind::kBfloat) return 7;
  return type.bytes == 2 ? 10 : type.bytes == 4 ? 23 : 52;
}

int exponent_bias(Type type) { return (1 << (8 * type.bytes - fraction_bits(type) - 2)) - 1; }

int64_t sign_extend(Type type, uint64_t bits) {
  const size_t spare = 64 - 8 * type.bytes;
  return static_cast<int64_t>(bits << spare) >> spare;
}

// Never zero, which keeps products informative and keeps the sign of zero out of the comparison.
int64_t within(uint64_t random, uint64_t limit) {
  const auto magnitude = static_cast<int64_t>(1 + (random >> 1) % std::max<uint64_t>(limit, 1));
  return (random & 1) != 0 ? -magnitude : magnitude;
}

int64_t operand(const Function& f, uint64_t seed, int rank, int members, size_t index) {
  const uint64_t random = mix(seed, rank, index);
  if (f.variant == Variant::kAnd) return random | mix(random, 1) | mix(random, 2);
  if (f.variant == Variant::kOr) return random & mix(random, 1) & mix(random, 2);
  if (f.variant == Variant::kXor) return random;
  if (f.type.kind == Kind::kUnsigned) return f.variant == Variant::kProduct ? random | 1 : random;

  const int exact_bits = is_real(f.type) ? fraction_bits(f.type) + 1 : 8 * f.type.bytes - 1;
  const uint64_t largest = (uint64_t{1} << exact_bits) - 1;
  if (f.variant == Variant::kSum) return within(random, largest / members);
  if (f.variant != Variant::kProduct) return within(random, largest);
  const bool large_factor = (index + rank) % members < 2;
  return within(random, large_factor ? uint64_t{1} << (exact_bits - 1) / 2 : 1);
}

struct Located {
  double value;
  double index;
};

// Few values, so that ties are common, and indices in no order of rank.
Located located(uint64_t seed, int rank, int members, size_t index) {
  return {static_cast<double>(mix(seed, rank, index) % 4) - 2.5,
          static_cast<double>((rank + mix(seed, index) % members) % members)};
}

template <class Write>
Bytes repeating(size_t count, size_t width, Write write) {
  Bytes bytes(count * width);
  for (size_t i = 0; i < std::min(count, kPeriod); ++i) write(&bytes[i * width], i);
  for (size_t done = kPeriod * width; done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
  return bytes;
}

// The reduction over the ranks from `first` up to `last`.
Bytes fold(const Function& f, uint64_t seed, int first, int last, int members, size_t count) {
  if (f.variant == Variant::kMaxloc) {
    return repeating(count, sizeof(Located), [&](void* to, size_t i) {
      Located best = located(seed, first, members, i);
      for (int rank = first + 1; rank < last; ++rank) {
        const Located next = located(seed, rank, members, i);
        if (next.value > best.value || (next.value == best.value && next.index < best.index)) {
          best = next;
        }
      }
      std::memcpy(to, &best, sizeof best);
    });
  }
  return repeating(count, f.type.bytes, [&](void* to, size_t i) {
    int64_t total = operand(f, seed, first, members, i);
    for (int rank = first + 1; rank < last; ++rank) {
      total = combine(f.variant, f.type, total, operand(f, seed, rank, members, i));
    }
    const uint64_t bits = encode(f.type, total);
    std::memcpy(to, &bits, f.type.bytes);
  });
}

}  // namespace

uint64_t mix(uint64_t seed, uint64_t first, uint64_t second) {
  uint64_t x = seed;
  for (const uint64_t part : {first, second, uint64_t{0}}) {
    x = (x + part + 1) * 0x9e3779b97f4a7c15;
    x ^= x >> 29;
  }
  return x;
}

void fill_with_noise(unsigned char* to, size_t bytes, uint64_t seed) {
  uint64_t counter = mix(seed, 0);
  const auto next = [&] {
    counter += 0x9e3779b97f4a7c15;
    return (counter ^ counter >> 31) * 0xd1342543de82ef95;
  };
  for (; bytes >= sizeof counter; bytes -= sizeof counter, to += sizeof counter) {
    const uint64_t word = next();
    std::memcpy(to, &word, sizeof word);
  }
  for (uint64_t word = next(); bytes > 0; --bytes, word >>= 8) *to++ = word & 0xff;
}

Bytes noise(uint64_t seed, size_t bytes) {
  Bytes result(bytes);
  fill_with_noise(result.data(), bytes, seed);
  return result;
}

Bytes pack(const std::vector<uint64_t>& values, size_t width) {
  Bytes bytes(values.size() * width);
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * width], &values[i], width);
  return bytes;
}

uint64_t unpack(const Bytes& bytes, size_t index, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, &bytes.at(index * width), width);
  return value;
}

Bytes with_stride(const Bytes& dense, size_t width, size_t stride, Bytes onto) {
  if (dense.empty()) return onto;
  onto.resize(std::max(onto.size(), (dense.size() - width) * stride + width));
  const size_t run = stride == 1 ? dense.size() : width;
  for (size_t at = 0; at < dense.size(); at += run) {
    std::memcpy(&onto[at * stride], &dense[at], run);
  }
  return onto;
}

uint64_t encode(Type type, int64_t number) {
  const size_t bits = 8 * type.bytes;
  if (!is_real(type)) return static_cast<uint64_t>(number) & ~uint64_t{0} >> (64 - bits);
  if (number == 0) return 0;
  const uint64_t magnitude = number < 0 ? -number : number;
  const int power = std::bit_width(magnitude) - 1;
  const int fraction = fraction_bits(type);
  const uint64_t below_top_bit = magnitude ^ uint64_t { 1 } << power;
  return uint64_t{number < 0} << (bits - 1) |
         static_cast<uint64_t>(power + exponent_bias(type)) << fraction |
         (power <= fraction ? below_top_bit << (fraction - power)
                            : below_top_bit >> (power - fraction));
}

double decode_real(Type type, uint64_t bits) {
  const int fraction = fraction_bits(type);
  const uint64_t unit = uint64_t{1} << fraction;
  const int exponent = static_cast<int>(bits >> fraction) & (2 * exponent_bias(type) + 1);
  const uint64_t significand = bits % unit + (exponent > 0 ? unit : 0);
  const double magnitude = std::ldexp(static_cast<double>(significand),
                                      std::max(exponent, 1) - exponent_bias(type) - fraction);
  return sign_extend(type, bits) < 0 ? -magnitude : magnitude;
}

bool holds(Type type, uint64_t left, int cmp, uint64_t right) {
  const auto order = type.kind == Kind::kSigned
                         ? sign_extend(type, left) <=> sign_extend(type, right)
                         : encode(type, left) <=> encode(type, right);
  const bool by_cmp[] = {std::is_eq(order),   std::is_neq(order), std::is_gt(order),
                         std::is_lteq(order), std::is_lt(order),  std::is_gteq(order)};
  return by_cmp[cmp];
}

int64_t combine(Variant variant, Type type, int64_t left, int64_t right) {
  const auto a = static_cast<uint64_t>(left);
  const auto b = static_cast<uint64_t>(right);
  const auto left_is_less = [&] {
    return type.kind == Kind::kUnsigned ? encode(type, left) < encode(type, right) : left < right;
  };
  switch (variant) {
    case Variant::kSet: return right;
    case Variant::kIncrement: return a + 1;
    case Variant::kSum: return a + b;
    case Variant::kProduct: return a * b;
    case Variant::kMin: return left_is_less() ? left : right;
    case Variant::kMax: return left_is_less() ? right : left;
    case Variant::kAnd: return a & b;
    case Variant::kOr: return a | b;
    case Variant::kXor: return a ^ b;
    default: return left;
  }
}

Bytes reduction_operands(const Function& f, uint64_t seed, int rank, int members, size_t count) {
  return fold(f, seed, rank, rank + 1, members, count);
}

Bytes reduction_result(const Function& f, uint64_t seed, int members, size_t count) {
  return fold(f, seed, 0, members, members, count);
}

}  // namespace conformance
