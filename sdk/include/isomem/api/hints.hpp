// Regions and lent shared memory, for the host and for kernels. Both are hints that Isomem keeps
// account of and does not act on: it sends each transfer at once, and by ordinary loads and stores.
#pragma once

#include <isomem/api/elements.hpp>

ISOMEM_BEGIN_API

ISOMEM_FN int shared_bytes_for_tma(int amount) {
  if (amount == NVSHMEMX_SMEM_BARRIERS_ONLY) return 1152;
  return amount == NVSHMEMX_SMEM_MINIMUM ? 32768 : 65536;
}

ISOMEM_FN bool are_known_hints(uint32_t hints) {
  return (hints & ~uint32_t{NVSHMEMX_REGION_HINT_BATCH_RMA}) == 0;
}

struct RegionOwner {
  uint64_t process;
  uint64_t grid;
  uint64_t block;
};

// It may hold anything at first, as shared memory does, and counts only if it names its reader.
struct RegionRecord {
  RegionOwner owner;
  uint32_t starts;
  uint16_t hints;
  uint16_t is_open;
};

// One owner's region. Callers keep its writers apart from its readers.
struct Region {
  volatile RegionRecord& record;  // Or the compiler may fold a read that no write comes before.
  RegionOwner owner;

  ISOMEM_FN bool is_mine() const {
    return record.owner.process == owner.process && record.owner.grid == owner.grid &&
           record.owner.block == owner.block;
  }
  ISOMEM_FN bool is_open() const { return is_mine() && record.is_open != 0; }
  ISOMEM_FN bool has(uint32_t hints) const { return is_open() && (hints & ~record.hints) == 0; }
  // Never zero, and not that of an earlier region or of another block's.
  ISOMEM_FN uint64_t handle() const { return (owner.block + 1) << 32 | record.starts; }
  ISOMEM_FN bool is_named_by(uint64_t given) const { return is_open() && given == handle(); }

  ISOMEM_FN void start(uint32_t hints) const {
    record.starts = is_mine() ? record.starts + 1 : 1;
    record.owner.process = owner.process;
    record.owner.grid = owner.grid;
    record.owner.block = owner.block;
    record.hints = static_cast<uint16_t>(hints);
    record.is_open = 1;
  }
  ISOMEM_FN void stop() const { record.is_open = 0; }
};

ISOMEM_END_API
