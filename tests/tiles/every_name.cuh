// Kernels that between them call all 44 tile templates.
#pragma once

#include "cases.hpp"
#include "programs.cuh"

namespace isomem::tiles {

// One member's call. `arguments.other` is a world rank, as the team is the world.
struct TileRequest {
  Operation operation;
  MemberArguments arguments;
  bool is_usual;  // If false, the call uses the operation's other algorithm or overload.
};

__device__ int statuses;  // Of all calls and threads, or'ed together.

template <class T>
__device__ Matrix<T> matrix_of(const View& view, T* arena) {
  return {arena + view.first,
          {{view.extents[0], view.extents[1]}, {view.strides[0], view.strides[1]}}};
}

// A block's last kCallers threads make the call.
#define ISOMEM_FORM(Name, suffix, op, threads, callers)                                           \
  struct Name##_##op {                                                                            \
    static constexpr const char* kName = #op #suffix;                                             \
    static constexpr unsigned kThreads = threads;                                                 \
    static constexpr unsigned kCallers = callers;                                                 \
                                                                                                  \
    template <class M>                                                                            \
    __device__ static int call(const TileRequest& request, M from, M to, Pair start, Pair end) {  \
      using namespace nvshmemx;                                                                   \
      constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;                                       \
      const int other = request.arguments.other;                                                  \
      const bool usual = request.is_usual;                                                        \
      switch (request.operation) {                                                                \
        case Operation::kPut:                                                                     \
          return usual ? tile_put##suffix<M, M, Pair, REMOTE_PUSH_NBI>(from, to, start, end,      \
                                                                       other, 0)                  \
                       : tile_put##suffix<M, M, Pair, PEER_PUSH_NBI>(from, to, start, end, other, \
                                                                     0);                          \
        case Operation::kGet:                                                                     \
          return usual ? tile_get##suffix<M, M, Pair, REMOTE_PULL_NBI>(from, to, start, end,      \
                                                                       other, 0)                  \
                       : tile_get##suffix<M, M, Pair, PEER_PULL_NBI>(from, to, start, end, other, \
                                                                     0);                          \
        case Operation::kBroadcast:                                                               \
          return tile_broadcast##suffix<M, M, Pair, kPush>(kWorld, from, to, start, end, 0);      \
        case Operation::kAllgather:                                                               \
          return tile_allgather##suffix<M, M, Pair, kPush>(kWorld, from, to, start, end, 0);      \
        case Operation::kReduce:                                                                  \
          return usual ? tile_##op##_reduce##suffix<M, M, Pair, kPull>(kWorld, from, to, start,   \
                                                                       end, 0)                    \
                       : tile_##op##_reduce##suffix<M, M, Pair, kPull>(kWorld, from, to, start,   \
                                                                       end, -1, 0);               \
        case Operation::kRooted:                                                                  \
          return tile_##op##_rooted_reduce##suffix<M, M, Pair, kPull>(kWorld, from, to, start,    \
                                                                      end, other, 0);             \
        default:                                                                                  \
          return tile_##op##_reduce##suffix<M, M, Pair, kTwoShot>(kWorld, from, to, start, end,   \
                                                                  other, 0);                      \
      }                                                                                           \
    }                                                                                             \
                                                                                                  \
    __device__ static int wait(Operation operation) {                                             \
      using namespace nvshmemx;                                                                   \
      if (operation == Operation::kTwoShot)                                                       \
        return tile_collective_wait##suffix<kTwoShot>(NVSHMEM_TEAM_WORLD, 0);                     \
      return operation >= Operation::kReduce                                                      \
                 ? tile_collective_wait##suffix<kPull>(NVSHMEM_TEAM_WORLD, 0)                     \
                 : tile_collective_wait##suffix<kPush>(NVSHMEM_TEAM_WORLD, 0);                    \
    }                                                                                             \
  };
#define ISOMEM_FORMS(Name, suffix, threads, callers) \
  ISOMEM_FORM(Name, suffix, sum, threads, callers)   \
  ISOMEM_FORM(Name, suffix, min, threads, callers)   \
  ISOMEM_FORM(Name, suffix, max, threads, callers)

ISOMEM_FORMS(Thread, , 64, 1)
ISOMEM_FORMS(Warp, _warp, 64, 32)
ISOMEM_FORMS(Warpgroup, _warpgroup, 256, 128)
ISOMEM_FORMS(Block, _block, 200, 200)

// The kernel copies the arena out, so data that arrives after the wait has returned fails the test.
template <class Form, class T>
__global__ void make_call(TileRequest request, T* arena, T* result, int64_t elements) {
  if (threadIdx.x + Form::kCallers >= Form::kThreads) {
    const auto& [source, dest, start, boundary, other] = request.arguments;
    int status = Form::call(request, matrix_of(source, arena), matrix_of(dest, arena),
                            {start[0], start[1]}, {boundary[0], boundary[1]});
    if (request.operation > Operation::kGet) status |= Form::wait(request.operation);
    atomicOr_system(&statuses, status);
  }
  __syncthreads();
  if (threadIdx.x == 0 && request.operation == Operation::kGet && request.is_usual) nvshmem_quiet();
  if (threadIdx.x == 0 && request.operation == Operation::kPut) nvshmem_barrier_all();
  __syncthreads();
  for (int64_t at = threadIdx.x; at < elements; at += blockDim.x) result[at] = arena[at];
}

}  // namespace isomem::tiles
