// Splits a contiguous copy into at most two 2-D copies of two or more rows each, which the driver
// runs on the copy engine. No element is split between rows.
#pragma once

#include <array>
#include <cstdint>

namespace isomem::proxy {

struct Rows {
  uint64_t count = 0;
  uint64_t bytes_each = 0;
};

// The widest aligned element, up to 8 bytes, of which the copy could be an array.
constexpr uint64_t element_bytes(uint64_t to, uint64_t bytes) {
  const uint64_t bits = to | bytes | 8;
  return bits & -bits;
}

// The copy must have two elements or more. The second part follows the first in memory, and either
// may be empty.
constexpr std::array<Rows, 2> split_into_rows(uint64_t to, uint64_t bytes) {
  const uint64_t element = element_bytes(to, bytes);
  const uint64_t single_rows = bytes / element % 2 == 0 ? 0 : 3;
  const uint64_t half = (bytes - single_rows * element) / 2;
  return {{{single_rows, element}, {half == 0 ? 0U : 2U, half}}};
}

}  // namespace isomem::proxy
