// The bookkeeping of regions and of shared memory for TMA, for the host and for kernels. Both are
// hints that Isomem does not act on: it sends each transfer at once, with ordinary loads and
// stores.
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

// This lives in uninitialised shared memory, so it is valid only if `owner` is the reader.
struct RegionRecord {
  RegionOwner owner;
  uint32_t starts;
  uint16_t hints;
  uint16_t is_open;
};

// One owner's view of a record. The caller must not let reads and writes run concurrently.
struct Region {
  // Volatile, or the compiler may optimise away a read of memory that was never written.
  volatile RegionRecord& record;
  RegionOwner owner;

  ISOMEM_FN bool is_mine() const {
    return record.owner.process == owner.process && record.owner.grid == owner.grid &&
           record.owner.block == owner.block;
  }
  ISOMEM_FN bool is_open() const { return is_mine() && record.is_open != 0; }
  ISOMEM_FN bool has(uint32_t hints) const { return is_open() && (hints & ~record.hints) == 0; }
  // A handle is never zero, and differs from those of earlier regions and of other blocks.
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
