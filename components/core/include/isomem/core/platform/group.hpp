// A group is the set of threads that make one API call together: a thread, warp, warpgroup or
// block. Each thread of a group is called a lane.
//
// A group has rank(), size() and sync(), which also orders its lanes' memory accesses. kWidth is
// how many lanes' accesses the hardware coalesces. kPackedBytes is the largest collective for which
// the group is faster with the packed (LL) algorithm.
#pragma once

#include <isomem/core/platform/platform.hpp>

ISOMEM_BEGIN_CORE

// This thread's index among the threads that share a piece of work, and their number.
struct Lanes {
  uint32_t rank;
  uint32_t size;
};

template <class Group>
ISOMEM_FN Lanes lanes_of(const Group& group) {
  return {group.rank(), group.size()};
}

// Small extra jobs go to the last lanes, which are the likeliest to have no other work.
ISOMEM_FN uint32_t rank_from_last(Lanes lanes) { return lanes.size - 1 - lanes.rank; }

// As lanes_of, but hidden from the optimiser. When a user's loop calls a collective, the compiler
// would otherwise hoist every phase's index arithmetic out of the loop and keep it in registers.
template <class Group>
ISOMEM_FN Lanes opaque_lanes_of(const Group& group) {
  if constexpr (Group::kWidth == 1) return lanes_of(group);
  return {opaque(group.rank()), opaque(group.size())};
}

// The lanes for a copy of at most one access each. `size` may be less than the group's size, and
// lanes beyond it get no work.
template <class Group>
ISOMEM_FN Lanes lanes_for_short_copy(const Group& group) {
  return opaque_lanes_of(group);
}

// The lanes of a group whose warps are known to have 32 threads each.
template <class Group>
ISOMEM_FN Lanes lanes_of_whole_warps(const Group& group) {
  return lanes_of(group);
}

inline constexpr uint32_t kWarpLanes = 32;
inline constexpr size_t kBlockPackedBytes = 16 << 10;

// How many bytes each lane of a copy loads before it stores any. With this much in flight, a block
// reaches the store bandwidth of its SM.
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

// The size of the calling thread's warp or warpgroup. The last one of a block may not be full.
ISOMEM_FN uint32_t size_of_part(uint32_t full_size, uint32_t rank_in_block) {
  return smaller(full_size, Block().size() - rank_in_block / full_size * full_size);
}

struct Warp {
  static constexpr uint32_t kWidth = kWarpLanes;
  static constexpr size_t kPackedBytes = 512;
  ISOMEM_FN uint32_t rank() const {
    uint32_t lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));  // Volatile, so that it is reread.
    return lane;
  }
  ISOMEM_FN uint32_t size() const { return size_of_part(kWarpLanes, Block().rank()); }
  ISOMEM_FN void sync() const { __syncwarp(); }
};

// A warp's last loop iteration is usually part empty, so warps need more in flight for the same
// bandwidth.
template <>
inline constexpr uint32_t kBytesInFlightOf<Warp> = 80;

// Uses the size of the block's last warp, which is the smallest. That is the same in every warp, so
// it needs no register of its own.
ISOMEM_FN Lanes lanes_for_short_copy(Warp warp) {
  const uint32_t threads = opaque(blockDim.x) * opaque(blockDim.y) * opaque(blockDim.z);
  return {warp.rank(), (threads - 1) % kWarpLanes + 1};
}

ISOMEM_FN Lanes lanes_of_whole_warps(Warp warp) { return {warp.rank() % kWarpLanes, kWarpLanes}; }

// Warpgroup i synchronises with the block's named barrier 8 + i.
struct Warpgroup {
  static constexpr uint32_t kWidth = kWarpLanes;
  static constexpr uint32_t kThreads = 128;

  // Volatile, so that the rank is recomputed after a call and no register holds it meanwhile.
  ISOMEM_FN static uint32_t rank_in_block() {
    uint32_t x, y, z;
    asm volatile("mov.u32 %0, %%tid.x; mov.u32 %1, %%tid.y; mov.u32 %2, %%tid.z;"
                 : "=r"(x), "=r"(y), "=r"(z));
    return x + blockDim.x * (y + blockDim.y * z);
  }
  ISOMEM_FN uint32_t rank() const { return rank_in_block() % kThreads; }
  ISOMEM_FN uint32_t size() const { return size_of_part(kThreads, rank_in_block()); }
  // bar.sync reconverges the warp first, as __syncthreads does. With barrier.sync, which does not,
  // a lane that had waited in a cold function could get a barrier ahead of the rest of its warp.
  ISOMEM_FN void sync() const {
    asm volatile("bar.sync %0, %1;" ::"r"(8 + rank_in_block() / kThreads), "r"((size() + 31) & ~31U)
                 : "memory");
  }
};

#endif

ISOMEM_END_CORE
