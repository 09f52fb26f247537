// The threads that make one call together. A group has rank(), size() and sync(), which also orders
// its members' memory accesses. kWidth is how many of its lanes
// make one access to memory, and kPackedBytes is its largest collective worth packing.
#pragma once

#include <isomem/core/platform/platform.hpp>

ISOMEM_BEGIN_CORE

// One thread's place among those that share a piece of work.
struct Lanes {
  uint32_t rank;
  uint32_t size;
};

template <class Group>
ISOMEM_FN Lanes lanes_of(const Group& group) {
  return {group.rank(), group.size()};
}

// For small leftovers: the last lanes are the likeliest to have no other work.
ISOMEM_FN uint32_t rank_from_last(Lanes lanes) { return lanes.size - 1 - lanes.rank; }

// For a collective's phases. In a caller's loop, all that follows from the lanes would otherwise be
// computed beforehand and kept in registers.
template <class Group>
ISOMEM_FN Lanes fresh_lanes_of(const Group& group) {
  if constexpr (Group::kWidth == 1) return lanes_of(group);
  return {opaque(group.rank()), opaque(group.size())};
}

// For a copy of at most one access a lane. Lanes beyond `size` may take part, and get no work.
template <class Group>
ISOMEM_FN Lanes lanes_for_short_copy(const Group& group) {
  return fresh_lanes_of(group);
}

// For a group that is known to have no short warp.
template <class Group>
ISOMEM_FN Lanes lanes_of_whole_warps(const Group& group) {
  return lanes_of(group);
}

inline constexpr uint32_t kWarpLanes = 32;
inline constexpr size_t kBlockPackedBytes = 16 << 10;

// What each lane of a copy loads before it stores. With this much, a block runs at its
// multiprocessor's rate of stores.
inline constexpr uint32_t kBytesInFlight = 64;
template <class Group>
inline constexpr uint32_t kBytesInFlightOf = kBytesInFlight;

struct Thread {
  static constexpr uint32_t kWidth = 1;
  static constexpr size_t kPackedBytes = 32;
  ISOMEM_FN uint32_t rank() const { return 0; }
  ISOMEM_FN uint32_t size() const { return 1; }
  ISOMEM_FN void sync() const {}
};

#if ISOMEM_ON_GPU

struct Block {
  static constexpr uint32_t kWidth = kWarpLanes;
  static constexpr size_t kPackedBytes = kBlockPackedBytes;
  ISOMEM_FN uint32_t rank() const {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  ISOMEM_FN uint32_t size() const { return blockDim.x * blockDim.y * blockDim.z; }
  ISOMEM_FN void sync() const { __syncthreads(); }
};

// A block's last warp or warpgroup may be short.
ISOMEM_FN uint32_t size_of_part(uint32_t full_size, uint32_t rank_in_block) {
  return smaller(full_size, Block().size() - rank_in_block / full_size * full_size);
}

struct Warp {
  static constexpr uint32_t kWidth = kWarpLanes;
  static constexpr size_t kPackedBytes = 512;
  ISOMEM_FN uint32_t rank() const {
    uint32_t lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));  // Volatile, so that it is not kept.
    return lane;
  }
  ISOMEM_FN uint32_t size() const { return size_of_part(kWarpLanes, Block().rank()); }
  ISOMEM_FN void sync() const { __syncwarp(); }
};

// Each warp's message ends in a pass that is part empty, so warps need more for the same rate.
template <>
inline constexpr uint32_t kBytesInFlightOf<Warp> = 80;

// As many lanes as the block's shortest warp has. All warps agree on that, and it is not kept.
ISOMEM_FN Lanes lanes_for_short_copy(Warp warp) {
  const uint32_t threads = opaque(blockDim.x) * opaque(blockDim.y) * opaque(blockDim.z);
  return {warp.rank(), (threads - 1) % kWarpLanes + 1};
}

ISOMEM_FN Lanes lanes_of_whole_warps(Warp warp) { return {warp.rank() % kWarpLanes, kWarpLanes}; }

// Uses the block's named barrier 8 + its index.
struct Warpgroup {
  static constexpr uint32_t kWidth = kWarpLanes;
  static constexpr uint32_t kThreads = 128;

  // Volatile, so that nothing that follows from it is kept across a call.
  ISOMEM_FN static uint32_t rank_in_block() {
    uint32_t x, y, z;
    asm volatile("mov.u32 %0, %%tid.x; mov.u32 %1, %%tid.y; mov.u32 %2, %%tid.z;"
                 : "=r"(x), "=r"(y), "=r"(z));
    return x + blockDim.x * (y + blockDim.y * z);
  }
  ISOMEM_FN uint32_t rank() const { return rank_in_block() % kThreads; }
  ISOMEM_FN uint32_t size() const { return size_of_part(kThreads, rank_in_block()); }
  ISOMEM_FN void sync() const {
    asm volatile("barrier.sync %0, %1;" ::"r"(8 + rank_in_block() / kThreads),
                 "r"((size() + 31) & ~31U)
                 : "memory");
  }
};

#endif

ISOMEM_END_CORE
