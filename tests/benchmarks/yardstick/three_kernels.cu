// What `compile-time` and `footprint` compile. No argument is a constant, so no path of a call is
// left out.
#include <nvshmem.h>

extern "C" __global__ void scalar_put(float* to, const float* from, size_t count, int pe) {
  for (size_t at = threadIdx.x; at < count; at += blockDim.x) {
    nvshmem_float_p(to + at, from[at], pe);
  }
}

extern "C" __global__ void put_with_signal(void* to, const void* from, size_t bytes,
                                           uint64_t* signal, int pe) {
  nvshmemx_putmem_signal_block(to, from, bytes, signal, 1, NVSHMEM_SIGNAL_SET, pe);
}

extern "C" __global__ void float_sum(nvshmem_team_t team, float* to, const float* from,
                                     size_t count) {
  nvshmemx_float_sum_reduce_block(team, to, from, count);
}

int main() {
  nvshmem_init();
  nvshmem_finalize();
}
