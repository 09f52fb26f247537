// The tile calls of kernels, each for a thread, a warp, a warpgroup and a block. See docs/tiles.md.
#pragma once

#include <nvshmem.h>

#include <cpp_api/nvshmem_tensor.hpp>

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY)
extern "C++" {

#ifdef CUTLASS_ENABLED
#include <cutlass/bfloat16.h>
#include <cutlass/half.h>
#endif

#ifdef __CUDA_ARCH__
#include <isomem/api/tile_api.cuh>
#define ISOMEM_TILE_BODY(Group, name, ...)                            \
  {                                                                   \
    using namespace ::isomem;                                         \
    return api::TileApi<core::Group>{"nvshmemx::" #name}.__VA_ARGS__; \
  }
#else  // nvcc's host pass never runs these bodies.
#define ISOMEM_TILE_BODY(Group, name, ...) \
  { return NVSHMEMX_ERROR_NOT_SUPPORTED; }
#endif

// clang-format off
#define ISOMEM_USED [[maybe_unused]]
#define ISOMEM_TILES ISOMEM_USED Source src, ISOMEM_USED Dest dst, \
  ISOMEM_USED Coordinates start_coord, ISOMEM_USED Coordinates boundary
#define ISOMEM_TILE_TEAM ISOMEM_USED nvshmem_team_t team
#define ISOMEM_TILE_FLAG ISOMEM_USED uint64_t flag
#define ISOMEM_TILE_ARGUMENTS api::tile_arguments(src, dst, start_coord, boundary, flag)
#define ISOMEM_TILE_CALL(Algorithm) \
  template <class Source, class Dest, class Coordinates, Algorithm kAlgorithm> __device__ __forceinline__ int

#define ISOMEM_TILE_REDUCTIONS(Group, suffix, op, Operator) \
  ISOMEM_TILE_CALL(tile_coll_algo_t) tile_##op##_reduce##suffix(ISOMEM_TILE_TEAM, ISOMEM_TILES, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_##op##_reduce##suffix, \
                   reduce<kAlgorithm, Dest, core::Operator>(team, ISOMEM_TILE_ARGUMENTS)) \
  ISOMEM_TILE_CALL(tile_coll_algo_t) tile_##op##_reduce##suffix(ISOMEM_TILE_TEAM, ISOMEM_TILES, ISOMEM_USED int root, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_##op##_reduce##suffix, \
                   reduce<kAlgorithm, Dest, core::Operator>(team, ISOMEM_TILE_ARGUMENTS, root)) \
  ISOMEM_TILE_CALL(tile_coll_algo_t) tile_##op##_rooted_reduce##suffix(ISOMEM_TILE_TEAM, ISOMEM_TILES, ISOMEM_USED int root, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_##op##_rooted_reduce##suffix, \
                   rooted_reduce<kAlgorithm, Dest, core::Operator>(team, ISOMEM_TILE_ARGUMENTS, root))

#define ISOMEM_TILE_CALLS(Group, suffix) \
  ISOMEM_TILE_CALL(tile_algo_t) tile_put##suffix(ISOMEM_TILES, ISOMEM_USED int pe, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_put##suffix, transfer(ISOMEM_TILE_ARGUMENTS, pe, core::kPut, kAlgorithm)) \
  ISOMEM_TILE_CALL(tile_algo_t) tile_get##suffix(ISOMEM_TILES, ISOMEM_USED int pe, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_get##suffix, transfer(ISOMEM_TILE_ARGUMENTS, pe, core::kGet, kAlgorithm)) \
  ISOMEM_TILE_REDUCTIONS(Group, suffix, sum, Sum) \
  ISOMEM_TILE_REDUCTIONS(Group, suffix, min, Minimum) \
  ISOMEM_TILE_REDUCTIONS(Group, suffix, max, Maximum) \
  ISOMEM_TILE_CALL(tile_coll_algo_t) tile_allgather##suffix(ISOMEM_TILE_TEAM, ISOMEM_TILES, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_allgather##suffix, distribute<kAlgorithm>(team, ISOMEM_TILE_ARGUMENTS, api::kAllgather)) \
  ISOMEM_TILE_CALL(tile_coll_algo_t) tile_broadcast##suffix(ISOMEM_TILE_TEAM, ISOMEM_TILES, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_broadcast##suffix, distribute<kAlgorithm>(team, ISOMEM_TILE_ARGUMENTS, api::kBroadcast)) \
  template <tile_coll_algo_t kAlgorithm> \
  __device__ __forceinline__ int tile_collective_wait##suffix(ISOMEM_TILE_TEAM, ISOMEM_TILE_FLAG) \
  ISOMEM_TILE_BODY(Group, tile_collective_wait##suffix, wait<kAlgorithm>(team, flag))

namespace nvshmemx {
ISOMEM_TILE_CALLS(Thread, )
ISOMEM_TILE_CALLS(Warp, _warp)
ISOMEM_TILE_CALLS(Warpgroup, _warpgroup)
ISOMEM_TILE_CALLS(Block, _block)
}  // namespace nvshmemx
// clang-format on

#undef ISOMEM_TILE_ARGUMENTS
#undef ISOMEM_TILE_BODY
#undef ISOMEM_TILE_CALL
#undef ISOMEM_TILE_CALLS
#undef ISOMEM_TILE_FLAG
#undef ISOMEM_TILE_REDUCTIONS
#undef ISOMEM_TILE_TEAM
#undef ISOMEM_TILES
#undef ISOMEM_USED
}
#endif
