// An LL line: 16 bytes that hold 8 bytes of payload. Only 8 bytes are guaranteed to be stored
// atomically, so each half has 4 bytes of data and its own 4-byte flag. A flag holds 16 bits of the
// round number, which tell a new line from an old one, and 16 bits of the call's tag.
#pragma once

#include <isomem/core/platform/platform.hpp>

ISOMEM_BEGIN_CORE

inline constexpr uint32_t kLinePayload = 8;

ISOMEM_COLD uint64_t load_bytes(const char* from, uint32_t bytes) {
  limit_registers();
  uint64_t word = 0;
  ISOMEM_UNROLL
  for (uint32_t at = 0; at < kLinePayload; ++at) {
    if (at < bytes) word |= uint64_t{static_cast<uint8_t>(from[at])} << 8 * at;
  }
  return word;
}

ISOMEM_COLD void store_bytes(char* to, uint64_t word, uint32_t bytes) {
  limit_registers();
  ISOMEM_UNROLL
  for (uint32_t at = 0; at < kLinePayload; ++at) {
    if (at < bytes) to[at] = static_cast<char>(word >> 8 * at);
  }
}

// The 4-byte case is inlined too, since one float or int is the commonest payload.
ISOMEM_FN uint64_t load_payload(const char* from, uint32_t bytes) {
  const auto bits = static_cast<uint32_t>(address_of(from)) | bytes;
  if (bits % 8 == 0) return load_own_data(reinterpret_cast<const uint64_t*>(from));
  if (bits % 4 != 0) return load_bytes(from, bytes);
  const auto* const halves = reinterpret_cast<const uint32_t*>(from);
  return load_own_data(halves) | uint64_t{bytes > 4 ? load_own_data(halves + 1) : 0} << 32;
}

ISOMEM_FN void store_payload(char* to, uint64_t word, uint32_t bytes) {
  const auto bits = static_cast<uint32_t>(address_of(to)) | bytes;
  if (bits % 8 == 0) return store_data(reinterpret_cast<uint64_t*>(to), word);
  if (bits % 4 != 0) return store_bytes(to, word, bytes);
  auto* const halves = reinterpret_cast<uint32_t*>(to);
  store_data(halves, static_cast<uint32_t>(word));
  if (bytes > 4) store_data(halves + 1, static_cast<uint32_t>(word >> 32));
}

struct Round {
  uint32_t number;
  uint32_t bytes;  // Of each slice.
  uint32_t tag;

  // The round's part of a flag. It is never zero, which is what a cleared inbox holds. The lowest
  // bit is free for that, because odd and even rounds use different inboxes.
  ISOMEM_FN uint32_t stamp() const { return (number & 0xffff) | 1; }
  ISOMEM_FN uint64_t low_flag() const { return uint64_t{tag << 16 | stamp()} << 32; }
  ISOMEM_FN uint64_t high_flag() const { return uint64_t{(tag & 0xffff0000) | stamp()} << 32; }
  ISOMEM_FN uint32_t lines() const { return (bytes + kLinePayload - 1) / kLinePayload; }
  ISOMEM_FN uint32_t bytes_of(uint32_t line) const {
    return smaller(kLinePayload, bytes - line * kLinePayload);
  }

  ISOMEM_FN Vector pack(uint64_t word) const {
    return {low_flag() | (word & 0xffffffff), high_flag() | word >> 32};
  }
  // Zero if both halves of the line have this round's flags.
  ISOMEM_FN uint32_t staleness(Vector line) const {
    return static_cast<uint32_t>((line.low ^ low_flag()) >> 32) |
           static_cast<uint32_t>((line.high ^ high_flag()) >> 32);
  }
  ISOMEM_FN static uint64_t unpack(Vector line) {
    return (line.low & 0xffffffff) | line.high << 32;
  }
};

ISOMEM_END_CORE
