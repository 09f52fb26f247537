#include <isomem/core/rma/route.hpp>

#include "gpu_kernels.hpp"

// One kernel can play several PEs, a block each.
__shared__ const isomem_state* state_of_block;

ISOMEM_BEGIN_CORE
ISOMEM_FN const isomem_state& module_state() { return *state_of_block; }
ISOMEM_END_CORE

namespace isomem::proxy::test {
namespace {

using core::address_of;

constexpr int kFullBlock = 256;
constexpr uint8_t kBlocking = ISOMEM_REQUEST_BLOCKING;

__device__ uint64_t submit(const isomem_state* state, const isomem_request& request) {
  state_of_block = state;
  return core::submit({*state, "test kernel"}, request);
}

__device__ void await_value(const isomem_state* state, const uint64_t* word, uint64_t least) {
  state_of_block = state;
  core::spin_until(
      {*state, "test kernel"}, [&] { return core::load_acquire(word) >= least; },
      [] { return core::Diagnostic{ISOMEM_CAUSE_WAITING_VALUE}; });
}

__device__ void add(uint64_t* total, uint64_t amount) {
  atomicAdd(reinterpret_cast<unsigned long long*>(total), amount);
}

__device__ char pattern(uint32_t at, uint32_t bytes) { return static_cast<char>(at * 7 + bytes); }

__global__ void round_trip(const isomem_state* state, Operand kind, char* given, uint32_t bytes,
                           uint64_t* faults) {
  __shared__ char in_shared[kMaxOperandBytes + 8];
  char in_local[kMaxOperandBytes + 8];
  char* operand = kind == Operand::kGiven ? given : kind == Operand::kShared ? in_shared : in_local;
  operand += bytes % 8;
  const uint64_t remote = address_of(state->heap_base) + bytes % 3;

  for (uint32_t at = threadIdx.x; at < bytes; at += blockDim.x) operand[at] = pattern(at, bytes);
  __syncthreads();
  if (threadIdx.x == 0) {
    submit(state, {ISOMEM_REQUEST_PUT, kBlocking, 0, 0, 1, remote, address_of(operand), bytes});
  }
  __syncthreads();
  for (uint32_t at = threadIdx.x; at < bytes; at += blockDim.x) operand[at] = ~operand[at];
  __syncthreads();
  if (threadIdx.x == 0) {
    submit(state, core::ordering_request(ISOMEM_REQUEST_QUIET));
    submit(state, {ISOMEM_REQUEST_GET, kBlocking, 0, 0, 1, remote, address_of(operand), bytes});
  }
  __syncthreads();
  for (uint32_t at = threadIdx.x; at < bytes; at += blockDim.x) {
    if (operand[at] != pattern(at, bytes)) add(faults, 1);
  }
}

__global__ void counting(const isomem_state* state, const uint64_t* counter, uint64_t* sum) {
  add(sum, submit(state, {ISOMEM_REQUEST_ATOMIC, kBlocking, 8, ISOMEM_ATOMIC_ADD, 1,
                          address_of(state->heap_base), 1}));
  __syncthreads();
  if (threadIdx.x == 0) await_value(state, counter, gridDim.x * blockDim.x);
  __syncthreads();
}

// The heap holds the flag, then the payload that is sent, then the one that arrives.
__global__ void ping_pong(const isomem_state* first, const isomem_state* second, uint32_t words,
                          uint32_t rounds, uint64_t* faults) {
  const isomem_state* state = blockIdx.x == 0 ? first : second;
  const int32_t other = 1 - state->my_pe;
  auto* flag = reinterpret_cast<uint64_t*>(state->heap_base);
  uint64_t* outgoing = flag + 1;
  const uint64_t* incoming = outgoing + words;
  for (uint64_t hop = 1; hop <= 2 * rounds; ++hop) {
    const bool sends = hop % 2 != blockIdx.x;
    if (!sends && threadIdx.x == 0) await_value(state, flag, hop);
    __syncthreads();
    for (uint32_t at = threadIdx.x; at < words; at += blockDim.x) {
      if (sends) outgoing[at] = hop + at;
      if (!sends && incoming[at] != hop + at) add(faults, 1);
    }
    __syncthreads();
    if (!sends || threadIdx.x != 0) continue;
    submit(state, {ISOMEM_REQUEST_PUT, 0, 0, 0, other, address_of(incoming), address_of(outgoing),
                   words * sizeof(uint64_t)});
    submit(state,
           {ISOMEM_REQUEST_PUT_VALUE, ISOMEM_REQUEST_ORDERED, 8, 0, other, address_of(flag), hop});
  }
}

__global__ void waiting(const isomem_state* state, const uint64_t* flag) {
  if (threadIdx.x == 0) await_value(state, flag, 1);
  __syncthreads();
}

__global__ void flooding(const isomem_state* state, Flood flood) {
  const uint32_t threads = gridDim.x * blockDim.x;
  const auto* heap = reinterpret_cast<uint64_t*>(state->heap_base);
  uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  for (uint32_t put = 0; put < flood.puts_each; ++put, index += threads) {
    const uint64_t* dest = heap + (index * flood.stride_words & (flood.heap_words - 1));
    submit(state, {ISOMEM_REQUEST_PUT_VALUE, 0, 8, 0, 1, address_of(dest), index});
  }
  __syncthreads();
  if (flood.flushes && threadIdx.x == 0)
    submit(state, core::ordering_request(ISOMEM_REQUEST_FLUSH));
}

__global__ void repeated(const isomem_state* state, isomem_request request, uint32_t times) {
  for (uint32_t time = 0; time < times; ++time) submit(state, request);
}

template <class Kernel>
int blocks_that_fill_the_gpu(Kernel kernel) {
  int each = 0;
  int multiprocessors = 0;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, kFullBlock, 0);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  return each * multiprocessors;
}

}  // namespace

void launch_round_trip(const isomem_state* state, Operand kind, char* given, uint32_t bytes,
                       uint64_t* faults) {
  round_trip<<<1, kind == Operand::kLocal ? 1 : 128>>>(state, kind, given, bytes, faults);
}

uint64_t launch_counting(const isomem_state* state, const uint64_t* counter, uint64_t* sum) {
  const int blocks = blocks_that_fill_the_gpu(counting);
  counting<<<blocks, kFullBlock>>>(state, counter, sum);
  return static_cast<uint64_t>(blocks) * kFullBlock;
}

void launch_ping_pong(const isomem_state* first, const isomem_state* second, uint32_t words,
                      uint32_t rounds, uint64_t* faults) {
  ping_pong<<<2, 128>>>(first, second, words, rounds, faults);
}

void launch_waiting(const isomem_state* state, const uint64_t* flag) {
  waiting<<<blocks_that_fill_the_gpu(waiting), kFullBlock>>>(state, flag);
}

void launch_flood(const isomem_state* state, const Flood& flood) {
  flooding<<<flood.blocks, flood.threads>>>(state, flood);
}

void launch_repeated(const isomem_state* state, const isomem_request& request, uint32_t times) {
  repeated<<<1, 1>>>(state, request, times);
}

}  // namespace isomem::proxy::test
