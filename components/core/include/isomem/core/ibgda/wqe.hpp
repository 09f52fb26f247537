// The 16-byte segments of an mlx5 work request, and the end of a completion. Their fields are
// big-endian. Every function here is pure.
#pragma once

#include <isomem/core/ibgda/platform.hpp>

ISOMEM_BEGIN_CORE

enum : uint8_t { kNicWrite = 0x08, kNicRead = 0x10, kNicCompareSwap = 0x11, kNicFetchAdd = 0x12 };

enum : uint8_t {
  kNicSignalled = 0x08,
  kNicFenced = 0x80  // Waits for the queue's earlier reads and atomics, which it could overtake.
};

// Inline data follows a 4-byte header in the third segment. Whole words, so that none is torn.
inline constexpr uint32_t kMaxInlineBytes = 24;

ISOMEM_FN uint64_t two_fields(uint32_t first, uint32_t second) {
  return uint64_t{big_endian(second)} << 32 | big_endian(first);
}
ISOMEM_FN uint64_t wide_field(uint64_t value) {
  return two_fields(static_cast<uint32_t>(value >> 32), static_cast<uint32_t>(value));
}

// Its first word is also what a doorbell takes.
ISOMEM_FN Vector control_segment(uint32_t ticket, uint32_t opcode, uint32_t queue_number,
                                 uint32_t segments, uint32_t flags) {
  return {two_fields((ticket & 0xffff) << 8 | opcode, queue_number << 8 | segments), flags << 24};
}

ISOMEM_FN Vector remote_segment(uint64_t address, uint32_t key) {
  return {wide_field(address), big_endian(key)};
}

ISOMEM_FN Vector data_segment(uint64_t address, uint32_t key, uint32_t bytes) {
  return {two_fields(bytes, key), wide_field(address)};
}

ISOMEM_FN Vector atomic_segment(uint64_t operand, uint64_t compare) {
  return {wide_field(operand), wide_field(compare)};
}

ISOMEM_FN uint32_t inline_header(uint32_t bytes) { return big_endian(0x80000000U | bytes); }
ISOMEM_FN uint32_t inline_request_segments(uint32_t bytes) { return 2 + (4 + bytes + 15) / 16; }

// The last four bytes of a completion, as loaded.
struct CompletionEnd {
  static constexpr uint32_t kOffset = 60;
  uint32_t word;

  // Whether it tells of success, and is the `index`-th that was written to a ring of `count`.
  ISOMEM_FN bool is_success(uint32_t index, uint32_t count) const {
    return (word >> 24 & 0xf1) == ((index & count) != 0 ? 1U : 0U);
  }
  // How many requests from ticket `first` on it stands for.
  ISOMEM_FN uint32_t covers(uint32_t first) const {
    return ((big_endian(word) >> 16) + 1 - first) & 0xffff;
  }
};

ISOMEM_END_CORE
