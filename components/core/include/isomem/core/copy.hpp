// Copies shared among lanes, at any alignment. An aligned element of up to 8 bytes is never torn.
#pragma once

#include <isomem/core/group.hpp>

ISOMEM_BEGIN_CORE

// A copy's speed is the bytes that each thread has in flight, so all loads come before the stores.
template <int kDepth, class Unit, class Load, class Store>
ISOMEM_FN void stream_units(Lanes lanes, size_t count, Load load, Store store) {
  Unit held[kDepth];
  size_t at = lanes.rank;
  ISOMEM_NO_UNROLL
  for (; at + (kDepth - 1) * lanes.size < count; at += kDepth * lanes.size) {
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kDepth; ++k) held[k] = load(at + k * lanes.size);
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kDepth; ++k) store(at + k * lanes.size, held[k]);
  }
  if (at >= count) return;
  const auto left = static_cast<uint32_t>(count - at);
  ISOMEM_UNROLL
  for (uint32_t k = 0; k < kDepth - 1; ++k) {
    held[k] = k * lanes.size < left ? load(at + k * lanes.size) : Unit{};
  }
  ISOMEM_UNROLL
  for (uint32_t k = 0; k < kDepth - 1; ++k) {
    if (k * lanes.size < left) store(at + k * lanes.size, held[k]);
  }
}

// The widest of 8, 4, 2 and 1 that divides every number or'ed into `bits`.
ISOMEM_FN uint32_t common_width(uint64_t bits) {
  const uint32_t capped = static_cast<uint32_t>(bits) | 8;
  return capped & -capped;
}

ISOMEM_FN uint64_t load_word(const char* from, uint32_t width) {
  if (width == 8) return load_data(reinterpret_cast<const uint64_t*>(from));
  if (width == 4) return load_data(reinterpret_cast<const uint32_t*>(from));
  if (width == 2) return load_data(reinterpret_cast<const uint16_t*>(from));
  return load_data(reinterpret_cast<const uint8_t*>(from));
}

ISOMEM_FN void store_word(char* to, uint64_t value, uint32_t width) {
  if (width == 8) return store_data(reinterpret_cast<uint64_t*>(to), value);
  if (width == 4) return store_data(reinterpret_cast<uint32_t*>(to), static_cast<uint32_t>(value));
  if (width == 2) return store_data(reinterpret_cast<uint16_t*>(to), static_cast<uint16_t>(value));
  store_data(reinterpret_cast<uint8_t*>(to), static_cast<uint8_t>(value));
}

// The 16 bytes that begin `skew` bytes (1 to 15) into `first`.
ISOMEM_FN Vector shifted(Vector first, Vector second, uint32_t skew) {
  const uint64_t a = skew < 8 ? first.low : first.high;
  const uint64_t b = skew < 8 ? first.high : second.low;
  const uint64_t c = skew < 8 ? second.low : second.high;
  const uint32_t bits = skew % 8 * 8;
  return {a >> bits | b << (63 - bits) << 1, b >> bits | c << (63 - bits) << 1};
}

ISOMEM_COLD void copy_in_lanes(Lanes lanes, char* to, const char* from, size_t bytes) {
  // The body is whole vectors of `to`. A skewed one reads beside itself, so it keeps a margin.
  const uint32_t skew = (address_of(from) - address_of(to)) % 16;
  const uint32_t margin = skew != 0 ? 16 : 0;
  const uint32_t head = -address_of(to) % 16 + margin;
  const size_t vectors = bytes > head + margin ? (bytes - head - margin) / 16 : 0;

  const uint32_t width = common_width(address_of(to) | address_of(from) | bytes);
  const auto edge_bytes = static_cast<uint32_t>(bytes - vectors * 16);
  ISOMEM_NO_UNROLL
  for (uint32_t edge = lanes.rank * width; edge < edge_bytes; edge += lanes.size * width) {
    const size_t at = edge < head ? edge : edge + vectors * 16;
    store_word(to + at, load_word(from + at, width), width);
  }
  if (vectors == 0) return;

  auto* out = reinterpret_cast<Vector*>(to + head);
  const auto* in = reinterpret_cast<const Vector*>(from + head - skew);
  if (skew == 0) {
    stream_units<4, Vector>(
        lanes, vectors, [=](size_t at) { return load_data(in + at); },
        [=](size_t at, Vector value) { store_data(out + at, value); });
    return;
  }
  struct Pair {
    Vector first, second;
  };
  stream_units<3, Pair>(
      lanes, vectors,
      [=](size_t at) {
        return Pair{load_data(in + at), load_data(in + at + 1)};
      },
      [=](size_t at, Pair pair) { store_data(out + at, shifted(pair.first, pair.second, skew)); });
}

ISOMEM_FN void copy(Lanes lanes, void* to, const void* from, size_t bytes) {
  if (to == from || bytes == 0) return;
#if !ISOMEM_ON_GPU
  if (lanes.size == 1) {
    __builtin_memmove(to, from, bytes);  // The C library picks its vector width at run time.
    return;
  }
#endif
  copy_in_lanes(lanes, static_cast<char*>(to), static_cast<const char*>(from), bytes);
}

// Elements of one size at a fixed distance, in bytes, from each other.
struct Strides {
  ptrdiff_t dest;
  ptrdiff_t source;
  uint32_t element_bytes;
};

ISOMEM_COLD void copy_strided(Lanes lanes, char* to, const char* from, Strides strides,
                              size_t count) {
  const uint32_t width = common_width(address_of(to) | address_of(from) | strides.element_bytes);
  ISOMEM_NO_UNROLL
  for (uint32_t part = 0; part < strides.element_bytes; part += width) {
    stream_units<4, uint64_t>(
        lanes, count,
        [=](ptrdiff_t at) { return load_word(from + part + at * strides.source, width); },
        [=](ptrdiff_t at, uint64_t word) {
          store_word(to + part + at * strides.dest, word, width);
        });
  }
}

ISOMEM_END_CORE
