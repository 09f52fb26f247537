// Where an operand lies for the NIC, and what an atomic that the NIC lacks makes of one.
#pragma once

#include <isomem/abi/ibgda.h>

#include <isomem/core/ibgda/platform.hpp>
#include <isomem/core/rma/submission.hpp>

ISOMEM_BEGIN_CORE

// The region that holds `address`, or null.
ISOMEM_FN const isomem_ibgda_region* find_region(const isomem_ibgda_state& nic, uint64_t address) {
  const auto* table = reinterpret_cast<const isomem_ibgda_regions*>(
      load_polled(reinterpret_cast<const uint64_t*>(&nic.regions)));
  const auto* region = reinterpret_cast<const isomem_ibgda_region*>(table + 1);
  ISOMEM_NO_UNROLL
  for (uint32_t count = table->count; count != 0; count /= 2) {
    const isomem_ibgda_region* middle = region + count / 2;
    if (address < middle->start) continue;
    if (address < middle->end) return middle;
    region = middle + 1;
    --count;
  }
  return nullptr;
}

// `word` after an atomic on the part of it that the request names.
template <Doubles kDoubles>
ISOMEM_FN uint64_t after_atomic(uint64_t word, const PackedRequest& request) {
  const uint32_t shift = request.symmetric % 8 * 8;
  const uint64_t mask = ~uint64_t{0} >> (64 - 8 * request.width);
  const uint64_t old = word >> shift;
  uint64_t value = request.operand;
  if (request.atomic == ISOMEM_ATOMIC_ADD) value += old;
  if (request.atomic == ISOMEM_ATOMIC_AND) value &= old;
  if (request.atomic == ISOMEM_ATOMIC_OR) value |= old;
  if (request.atomic == ISOMEM_ATOMIC_XOR) value ^= old;
  if (request.atomic == ISOMEM_ATOMIC_FLOAT_ADD) {
    value = add_float_bits(old, value, request.width);
    if constexpr (kDoubles == Doubles::kYes) {
      if (request.width == 8)
        value = bit_cast<uint64_t>(bit_cast<double>(old) + bit_cast<double>(request.operand));
    }
  }
  if (request.atomic == ISOMEM_ATOMIC_COMPARE_SWAP && ((old ^ request.extent) & mask) != 0) {
    return word;
  }
  return word ^ ((old ^ value) & mask) << shift;
}

ISOMEM_END_CORE
