// What the members of a collective must agree on, and the tag that stands for it in their flags.
#pragma once

#include <isomem/core/collective/arguments.hpp>

ISOMEM_BEGIN_CORE

// The first ISOMEM_TERMs. A call that moves no data has only its ISOMEM_KIND.
struct Signature {
  uint64_t function;
  uint64_t bytes = 0;
  uint64_t dest = 0;
  uint64_t source = 0;
};

ISOMEM_FN uint64_t place_of(const isomem_state& state, const void* buffer) {
  const uint64_t offset = address_of(buffer) - address_of(state.heap_base);
  return offset < state.heap_span ? offset : ~uint64_t{0};
}

// Buffers count where peers find them at their own copy's place. Moves have no type, only bytes.
template <class Reducer>
ISOMEM_FN Signature signature_of(const isomem_state& state, const Collective& given,
                                 const Reducer& reducer) {
  const Collective c = narrowed<Reducer::kReduces>(given);
  const bool strided = c.kind == Kind::kStridedAlltoall;
  const bool swaps = c.source_is_sliced() && c.dest_is_sliced() && c.dest == c.source;
  const bool shares_dest = !c.dest_may_be_private() && !c.only_root_receives();
  const uint64_t stride = strided ? c.strides.dest : 0;
  return {ISOMEM_FUNCTION(static_cast<uint32_t>(c.kind) + 1, reducer.number(),
                          c.has_root() ? c.root : 0,
                          strided ? c.strides.element_bytes : reducer.element_bytes(), swaps),
          c.bytes, shares_dest ? place_of(state, c.dest) : 0,
          Reducer::kReduces ? place_of(state, c.source) : stride};
}

// Odd factors and rotations lose nothing, so the result changes with either half of `term`, and
// with any change of it by less than 2^30.
template <int kRotation>
ISOMEM_FN uint32_t scrambled(uint64_t term) {
  constexpr uint32_t kFactor = 0x85ebca6b;
  constexpr uint32_t kHighFactor = kFactor * 0x9e3779b1;
  const uint32_t bits =
      static_cast<uint32_t>(term) * kFactor + static_cast<uint32_t>(term >> 32) * kHighFactor;
  return bits << kRotation | bits >> (32 - kRotation);
}

// A sum, so that the compiler works out the constant terms.
ISOMEM_FN uint32_t tag_of(const Signature& signature, uint32_t calls_skipped) {
  return scrambled<5>(signature.function) + scrambled<11>(signature.bytes) +
         scrambled<18>(signature.dest) + scrambled<26>(signature.source) +
         calls_skipped * 0xc2b2ae35U;
}

ISOMEM_END_CORE
