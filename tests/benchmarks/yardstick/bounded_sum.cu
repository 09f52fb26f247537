// What `footprint` checks for spills: a collective in a loop, in a kernel with launch bounds.
#include <nvshmem.h>

extern "C" __global__ void __launch_bounds__(512)
    bounded_sum(float* to, const float* from, size_t count, int steps) {
  for (int step = 0; step < steps; ++step) {
    nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, to, from, count);
  }
}
