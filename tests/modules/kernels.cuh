// The device code that the tests load in each supported way.
#pragma once

#include <nvshmem.h>

// Leaves `value` plus this PE's rank in the next PE's slots[0], and the sum of those in slots[1].
extern "C" __global__ void pass_on(int* slots, int value) {
  const int me = nvshmem_my_pe();
  if (threadIdx.x == 0) nvshmem_int_p(slots, value + me, (me + 1) % nvshmem_n_pes());
  nvshmemx_barrier_all_block();
  nvshmemx_int_sum_reduce_block(NVSHMEM_TEAM_WORLD, slots + 1, slots, 1);
}

// Zero unless the module is attached. A call of the API would trap then.
extern "C" __global__ void read_pe_count(int* slots, int) {
  *slots = isomem_device_root.state.n_pes;
}
