// The timed kernels. All operations share a few kernels, because each further kernel would compile
// the library's slow paths again.
#pragma once

#include "operations/calls.hpp"

namespace isomem::bench {

// When one block started and ended its loop, in nanoseconds of the GPU's clock.
struct Interval {
  uint64_t start, end;
};

struct TimedBatch {
  Work work;
  Interval* intervals;
  bool syncs_first;
};

template <Form kForm>
struct Group {
  static constexpr bool kIsOneThread = kForm == Form::kThread;

  __device__ static unsigned block() { return blockIdx.x; }
  __device__ static unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
  __device__ static unsigned threads() { return gridDim.x * blockDim.x; }

  __device__ static void sync_threads() {
    if (kForm == Form::kWarp) __syncwarp();
    if (kForm == Form::kBlock) __syncthreads();
  }
  __device__ static void p(uint64_t* word, uint64_t value, int pe) {
    nvshmem_uint64_p(word, value, pe);
  }
  __device__ static void quiet() {
    sync_threads();
    if (threadIdx.x == 0) nvshmem_quiet();
    sync_threads();
  }
  __device__ static void wait_for_signal(uint64_t* signal, uint64_t value) {
    if (threadIdx.x == 0) nvshmem_signal_wait_until(signal, NVSHMEM_CMP_GE, value);
    sync_threads();
  }
};

struct ThreadCalls : Group<Form::kThread> {
  ISOMEM_BENCH_CALLS(nvshmem, , )
};
struct WarpCalls : Group<Form::kWarp> {
  ISOMEM_BENCH_CALLS(nvshmemx, _warp, )
};
struct BlockCalls : Group<Form::kBlock> {
  ISOMEM_BENCH_CALLS(nvshmemx, _block, )
};

__device__ inline uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  return now;
}

template <class Body>
ISOMEM_BENCH_FN void run_timed(const TimedBatch& batch, Body body) {
  __shared__ uint64_t start;
  if (threadIdx.x == 0) {
    if (batch.syncs_first) nvshmem_sync_all();
    start = nanoseconds();
  }
  __syncthreads();
  body();
  __syncthreads();
  if (threadIdx.x == 0) batch.intervals[blockIdx.x] = {start, nanoseconds()};
}

template <class Calls>
__global__ void __launch_bounds__(kBlockThreads, 1) peer_kernel(Op op, TimedBatch batch) {
  run_timed(batch, [&] {
    if (batch.work.partner >= 0) call_peer(Calls{}, op, batch.work);
  });
}

template <class Calls>
__global__ void __launch_bounds__(kBlockThreads, 1) collective_kernel(Op op, TimedBatch batch) {
  const Work& w = batch.work;
  run_timed(batch, [&] {
    if constexpr (std::is_same_v<Calls, BlockCalls>) {
      if (op == Op::kMaxloc) {
        ISOMEM_BENCH_REPEAT nvshmemx_double2_maxloc_reduce_block(
            NVSHMEM_TEAM_WORLD, reinterpret_cast<double2*>(w.dest),
            reinterpret_cast<const double2*>(w.source), w.bytes / sizeof(double2));
      }
    }
    call_collective(Calls{}, op, w);
  });
}

// The kernels of the floors. They round a copy up to 16 bytes, for which the buffers have room.

__host__ __device__ inline size_t vectors_in(size_t bytes) {
  return (bytes + sizeof(uint4) - 1) / sizeof(uint4);
}

ISOMEM_BENCH_FN void copy_vectors(uint4* __restrict__ to, const uint4* __restrict__ from,
                                  size_t first, size_t step, size_t count) {
  size_t at = first;
#pragma unroll 1
  for (; at + 3 * step < count; at += 4 * step) {
    const uint4 loaded[] = {from[at], from[at + step], from[at + 2 * step], from[at + 3 * step]};
    for (int k = 0; k < 4; ++k) to[at + k * step] = loaded[k];
  }
#pragma unroll 1
  for (; at < count; at += step) to[at] = from[at];
  asm volatile("" ::: "memory");
}

__global__ void __launch_bounds__(kBlockThreads, 1) floor_kernel(FloorKind kind, TimedBatch batch) {
  const Work& w = batch.work;
  run_timed(batch, [&] {
    if (kind == FloorKind::kCopy) {
      auto* const to = reinterpret_cast<uint4*>(w.dest + blockIdx.x * w.pitch);
      const auto* const from = reinterpret_cast<const uint4*>(w.source + blockIdx.x * w.pitch);
      ISOMEM_BENCH_REPEAT copy_vectors(to, from, threadIdx.x, blockDim.x, vectors_in(w.bytes));
    } else if (kind == FloorKind::kStore) {
      auto* const words = reinterpret_cast<volatile uint64_t*>(w.dest);
      ISOMEM_BENCH_REPEAT words[kStride * rate_word(BlockCalls{}, i)] = i;
    } else if (kind == FloorKind::kAtomic) {
      auto* const word = reinterpret_cast<unsigned long long*>(w.dest);
      uint64_t loaded = 0;
      ISOMEM_BENCH_REPEAT loaded = atomicAdd(word, loaded >> 63);
      *w.signal = loaded;
    } else if (w.partner >= 0) {
      auto* const theirs = reinterpret_cast<volatile uint64_t*>(w.dest);
      const volatile uint64_t* const mine = w.signal;
      ISOMEM_BENCH_REPEAT {
        while (w.me != kOrigin && *mine <= i) continue;
        *theirs = i + 1;
        while (w.me == kOrigin && *mine <= i) continue;
      }
    }
  });
}

__global__ void copy_kernel(uint4* to, const uint4* from, size_t count) {
  const size_t at = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (at < count) to[at] = from[at];
}

}  // namespace isomem::bench
