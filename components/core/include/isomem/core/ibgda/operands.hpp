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

// The value of `word` after an atomic that the NIC has no opcode for.
template <Doubles kDoubles>
ISOMEM_FN uint64_t after_atomic(uint64_t word, const PackedRequest& request) {
  uint64_t value = request.operand;
  if (request.atomic == ISOMEM_ATOMIC_AND) value &= word;
  if (request.atomic == ISOMEM_ATOMIC_OR) value |= word;
  if (request.atomic == ISOMEM_ATOMIC_XOR) value ^= word;
  if constexpr (kDoubles == Doubles::kYes) {
    if (request.atomic == ISOMEM_ATOMIC_FLOAT_ADD) {
      value = bit_cast<uint64_t>(bit_cast<double>(word) + bit_cast<double>(value));
    }
  }
  return value;
}

ISOMEM_END_CORE
