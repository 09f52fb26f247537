// A contiguous copy as at most two 2-D copies, each of two rows or more, that tear no element.
#pragma once

#include <array>
#include <cstdint>

namespace isomem::proxy {

struct Rows {
  uint64_t count = 0;
  uint64_t bytes_each = 0;
};

// The widest element, up to 8 bytes, that a copy can be made of.
constexpr uint64_t element_bytes(uint64_t to, uint64_t bytes) {
  const uint64_t bits = to | bytes | 8;
  return bits & -bits;
}

// For two elements or more. The second follows the first, and either may be empty.
constexpr std::array<Rows, 2> split_into_rows(uint64_t to, uint64_t bytes) {
  const uint64_t element = element_bytes(to, bytes);
  const uint64_t odd_ones = bytes / element % 2 == 0 ? 0 : 3;
  const uint64_t half = (bytes - odd_ones * element) / 2;
  return {{{odd_ones, element}, {half == 0 ? 0U : 2U, half}}};
}

}  // namespace isomem::proxy
