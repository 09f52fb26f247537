// Copies shared among lanes, at any alignment. An aligned element of up to 8 bytes is never torn.
#pragma once

#include <isomem/core/group.hpp>

ISOMEM_BEGIN_CORE

// Calls store(at, load(at)) for every index below `count`. Speed is the bytes in flight, so a lane
// does kDepth loads before its stores. kWidth neighbouring lanes take neighbouring indices, and the
// constant distance between a lane's own indices keeps their addresses out of registers.
template <uint32_t kDepth, uint32_t kWidth, class Load, class Store>
ISOMEM_FN void stream_units(Lanes lanes, size_t count, Load load, Store store) {
  ISOMEM_NO_UNROLL
  for (size_t slot = lanes.rank;; slot += lanes.size) {
    const size_t at = slot / kWidth * (kWidth * kDepth) + slot % kWidth;
    if (at >= count) return;
    const auto left = static_cast<uint32_t>(smaller<size_t>(count - at, kWidth * kDepth));
    decltype(load(at)) held[kDepth] = {};
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kDepth; ++k) {
      if (k * kWidth < left) held[k] = load(at + k * kWidth);
    }
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kDepth; ++k) {
      if (k * kWidth < left) store(at + k * kWidth, held[k]);
    }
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

// One word at a time: for edges, and for rare cases that must not cost the common ones registers.
ISOMEM_FN void copy_words(Lanes lanes, char* to, const char* from, size_t bytes, uint32_t width) {
  ISOMEM_NO_UNROLL
  for (size_t at = lanes.rank * width; at < bytes; at += lanes.size * width) {
    store_word(to + at, load_word(from + at, width), width);
  }
}

ISOMEM_FN void copy_plainly(Lanes lanes, char* to, const char* from, size_t bytes) {
  copy_words(lanes, to, from, bytes, common_width(address_of(to) | address_of(from) | bytes));
}

// `to` is aligned to 16 and `from` is not. It reads up to 7 bytes before `from` and 8 past its end.
template <uint32_t kWidth>
ISOMEM_FN void copy_skewed(Lanes lanes, Vector* to, const char* from, size_t vectors) {
  struct Words {
    uint64_t a, b, c;
  };
  const uint32_t skew = address_of(from) % 8;
  const auto* in = reinterpret_cast<const uint64_t*>(from - skew);
  // Neighbours' loads overlap, so they go through the cache, which must not hold an older copy.
  drop_cached_data();
  stream_units<3, kWidth>(
      lanes, vectors,
      [=](size_t at) {
        return Words{load_own_data(in + 2 * at), load_own_data(in + 2 * at + 1),
                     load_own_data(in + 2 * at + 2)};
      },
      [=](size_t at, Words words) {
        store_data(to + at,
                   Vector{shift_down(words.a, words.b, skew), shift_down(words.b, words.c, skew)});
      });
}

template <uint32_t kWidth>
ISOMEM_FN void copy_vectors(Lanes lanes, char* to, const char* from, size_t bytes) {
  auto* out = reinterpret_cast<Vector*>(to);
  const auto* in = reinterpret_cast<const Vector*>(from);
  stream_units<4, kWidth>(
      lanes, bytes / sizeof(Vector), [=](size_t at) { return load_data(in + at); },
      [=](size_t at, Vector value) { store_data(out + at, value); });
}

// The body is whole vectors of `to`. A skewed one reads beside itself, so it keeps a margin.
template <uint32_t kWidth>
ISOMEM_COLD void copy_unaligned(Lanes lanes, char* to, const char* from, size_t bytes) {
  const uint32_t margin = (address_of(from) ^ address_of(to)) % sizeof(Vector) != 0 ? 8 : 0;
  const uint32_t head = margin + -(address_of(to) + margin) % sizeof(Vector);
  const size_t body = bytes > head + margin ? (bytes - head - margin) & -sizeof(Vector) : 0;

  const uint32_t width = common_width(address_of(to) | address_of(from) | bytes);
  ISOMEM_NO_UNROLL
  for (auto edge = lanes.rank * width; edge < static_cast<uint32_t>(bytes - body);
       edge += lanes.size * width) {
    const size_t at = edge < head ? edge : edge + body;
    store_word(to + at, load_word(from + at, width), width);
  }
  if (body == 0) return;
  if (margin == 0) return copy_vectors<kWidth>(lanes, to + head, from + head, body);
  copy_skewed<kWidth>(lanes, reinterpret_cast<Vector*>(to + head), from + head,
                      body / sizeof(Vector));
}

// kWidth is 1 for a lone thread.
template <uint32_t kWidth = kWarpLanes>
ISOMEM_FN void copy(Lanes lanes, void* dest, const void* source, size_t bytes) {
  auto* to = static_cast<char*>(dest);
  const auto* from = static_cast<const char*>(source);
  if (to == from) return;
#if !ISOMEM_ON_GPU
  if (lanes.size == 1) {
    if (bytes != 0) __builtin_memmove(to, from, bytes);  // It picks its vector width at run time.
    return;
  }
#endif
  if ((address_of(to) | address_of(from) | bytes) % sizeof(Vector) == 0) {
    copy_vectors<kWidth>(lanes, to, from, bytes);
  } else if (bytes <= 2 * sizeof(Vector)) {
    copy_plainly(lanes, to, from, static_cast<uint32_t>(bytes));
  } else {
    copy_unaligned<kWidth>(lanes, to, from, bytes);
  }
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
    stream_units<2, 1>(
        lanes, count,
        [=](ptrdiff_t at) { return load_word(from + part + at * strides.source, width); },
        [=](ptrdiff_t at, uint64_t word) {
          store_word(to + part + at * strides.dest, word, width);
        });
  }
}

ISOMEM_END_CORE
