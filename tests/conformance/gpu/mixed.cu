// A kernel with every kind of device call, for a few types. It is one kernel because a launch
// between two steps would order them, whether or not the library does.
#include "catalogue/operands.hpp"

namespace conformance {
namespace {

// Puts and gets whose local operand is in shared or in local memory, for up to this many bytes.
constexpr size_t kStagedBytes = 272;

template <bool kBlock>
__device__ void copy_staged(void* to, const void* from, size_t bytes) {
  if (kBlock) __syncthreads();
  for (size_t i = kBlock ? threadIdx.x : 0; i < bytes; i += kBlock ? blockDim.x : 1) {
    static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
  }
  if (kBlock) __syncthreads();
}

// Gives the staging buffer the same misalignment as the local operand.
__device__ char* align_like(char* stage, const void* operand) {
  return stage + reinterpret_cast<uintptr_t>(operand) % 16;
}

__device__ void putmem_from_shared(const Call& c) {
  __shared__ __align__(16) char stage[kStagedBytes];
  copy_staged<true>(align_like(stage, c.source), c.source, c.count);
  nvshmemx_putmem_block(c.dest, align_like(stage, c.source), c.count, c.pe);
}

__device__ void getmem_to_shared(const Call& c) {
  __shared__ __align__(16) char stage[kStagedBytes];
  nvshmemx_getmem_nbi_block(align_like(stage, c.dest), c.source, c.count, c.pe);
  if (threadIdx.x == 0) nvshmem_quiet();
  copy_staged<true>(c.dest, align_like(stage, c.dest), c.count);
}

__device__ void putmem_from_local(const Call& c) {
  __align__(16) char stage[kStagedBytes];
  copy_staged<false>(align_like(stage, c.source), c.source, c.count);
  nvshmem_putmem(c.dest, align_like(stage, c.source), c.count, c.pe);
}

__device__ void getmem_to_local(const Call& c) {
  __align__(16) char stage[kStagedBytes];
  nvshmem_getmem(align_like(stage, c.dest), c.source, c.count, c.pe);
  copy_staged<false>(c.dest, align_like(stage, c.dest), c.count);
}

// A plain store through nvshmem_ptr where there is one, which fence and quiet must cover too.
__device__ void putmem_by_stores(const Call& c) {
  void* direct = nvshmem_ptr(c.dest, c.pe);
  if (direct == nullptr) return putmem_from_local(c);
  copy_staged<false>(direct, c.source, c.count);
}

}  // namespace
}  // namespace conformance

// clang-format off
#define OWN(form, name, op) ENTRY(form, name, #name, op, kPlain, Raw<1>, NOTHING, (c))
#define FOR_EACH_GROUP(F) BARRIERS(F) MEM_RMA(F) STRIDED(F, int_iput, int_iget, int, int) \
  MEM_COLLECTIVES(F) REDUCTION(F, float_sum, kSum, float) QP_RMA(F, uchar, unsigned char)
#define NAMES FOR_EACH_GROUP(THREAD) FOR_EACH_GROUP(WARP) FOR_EACH_GROUP(BLOCK) TEAM_BARRIER(WARPGROUP) \
  SINGLE_THREAD_UNTYPED(THREAD) SINGLE_RMA(THREAD, uint64, uint64_t) WAITS(THREAD, uint64, uint64_t) \
  EXT_ATOMICS(THREAD, uint64, uint64_t) STD_ATOMICS(THREAD, uint64, uint64_t) \
  BIT_ATOMICS(THREAD, uint64, uint64_t) KERNEL_ORDERING QP_SINGLE_RMA(THREAD, uint64, uint64_t) \
  OWN(kBlock, putmem_from_shared, kPut) OWN(kBlock, getmem_to_shared, kGet) \
  OWN(kThread, putmem_from_local, kPut) OWN(kThread, getmem_to_local, kGet) \
  OWN(kThread, putmem_by_stores, kPut)
// clang-format on
#define TABLE mixed_table
#include "gpu/interpreter.cuh"

namespace conformance {
namespace {

__global__ void rendezvous(Rendezvous* state) {
  if (threadIdx.x != 0) return;
  atomicAdd_system(&state->arrived, 1);
  const long long deadline = clock64() + 20'000'000'000;
  while (atomicAdd_system(&state->arrived, 0) < gridDim.x) {
    if (clock64() > deadline) return;
    __nanosleep(1000);
  }
  if (atomicAdd_system(&state->met, 1) != gridDim.x - 1) return;
  const int me = nvshmem_my_pe();
  nvshmem_uint_p(&state->from_peer, me + 1, (me + 1) % nvshmem_n_pes());
  nvshmem_barrier_all();
  state->after_barrier = state->from_peer;
}

}  // namespace

const void* rendezvous_kernel() { return reinterpret_cast<const void*>(rendezvous); }

}  // namespace conformance
