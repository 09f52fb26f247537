// Test data that any PE can work out for any other, and the arithmetic that results must match.
#pragma once

#include <vector>

#include "harness/function.hpp"

namespace conformance {

using Bytes = std::vector<unsigned char>;

// A hash of the three numbers.
uint64_t mix(uint64_t seed, uint64_t first, uint64_t second = 0);

void fill_with_noise(unsigned char* to, size_t bytes, uint64_t seed);
Bytes noise(uint64_t seed, size_t bytes);

// The low `width` bytes of each value, one after another.
Bytes pack(const std::vector<uint64_t>& values, size_t width = sizeof(uint64_t));
uint64_t unpack(const Bytes& bytes, size_t index = 0, size_t width = sizeof(uint64_t));

// Writes the elements of `dense` to every `stride`th element of `onto`, which grows if it must.
Bytes with_stride(const Bytes& dense, size_t width, size_t stride, Bytes onto);

inline bool is_real(Type type) { return type.kind == Kind::kFloat || type.kind == Kind::kBfloat; }

// The bits of `number` in that type. A real type must hold it exactly; an integer wraps.
uint64_t encode(Type type, int64_t number);

// The value of a finite real number's bits.
double decode_real(Type type, uint64_t bits);

// `left cmp right` for the bits of two integers, with cmp one of NVSHMEM_CMP_*.
bool holds(Type type, uint64_t left, int cmp, uint64_t right);

// One step of a reduction or an atomic, on integers that wrap.
int64_t combine(Variant variant, Type type, int64_t left, int64_t right);

// One member's operands, and the result over all members. They are chosen so that no order of
// evaluation rounds, or overflows a signed type.
Bytes reduction_operands(const Function& f, uint64_t seed, int rank, int members, size_t count);
Bytes reduction_result(const Function& f, uint64_t seed, int members, size_t count);

}  // namespace conformance
