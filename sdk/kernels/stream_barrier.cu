// Kernels that make a barrier of stream memory operations fail. See src/cuda/memop_barrier.hpp.
#include <isomem/abi/report.h>
#include <isomem/abi/state.h>

// Runs after the stream's waits for `flags`. Traps if they ended because the host aborted them.
extern "C" __global__ void isomem_require_arrivals(const volatile isomem_team_flag* flags,
                                                   uint32_t count) {
  for (uint32_t at = threadIdx.x; at < count; at += blockDim.x) {
    if (flags[at].stream_arrived == 0) __trap();
  }
}

// Traps if the job is aborted and a stream is in a barrier. It has a thread for each word of the
// runtime's `stream_barriers`.
extern "C" __global__ void isomem_trap_in_barrier(
    const volatile uint64_t* stream_barriers, const volatile isomem_report_queue* report_queue) {
  if (stream_barriers[blockIdx.x * blockDim.x + threadIdx.x] != 0 && report_queue->abort != 0)
    __trap();
}
