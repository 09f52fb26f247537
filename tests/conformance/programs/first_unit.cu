// The first of the two CUDA files that units.hpp describes.
#include <nvshmem.h>

#include "programs/units.hpp"

namespace conformance::BINARY {

__device__ void put_to_next(int* slot) {
  const int me = nvshmem_my_pe();
  nvshmem_int_p(slot, me + 1, (me + 1) % nvshmem_n_pes());
}

static __global__ void shift(int* slot) {
  put_to_next(slot);
  nvshmem_barrier_all();
}

static __global__ void end_job(bool exits, int status, int* never_set) {
  if (exits) nvshmem_global_exit(status);
  nvshmem_int_wait_until(never_set, NVSHMEM_CMP_NE, 0);
}

static __global__ void misuse_handle(int* never_set) {
  nvshmemx_qp_int_p(never_set, 0, (nvshmem_my_pe() + 1) % nvshmem_n_pes(), -5);
  nvshmem_int_wait_until(never_set, NVSHMEM_CMP_NE, 0);
}

cudaError_t first_shift(int* slot) {
  shift<<<1, 1>>>(slot);
  return cudaDeviceSynchronize();
}

void exit_or_wait(bool exits, int status, int* never_set) {
  end_job<<<1, 32>>>(exits, status, never_set);
  cudaDeviceSynchronize();
}

void put_on_bad_queue(int* never_set) {
  misuse_handle<<<1, 1>>>(never_set);
  cudaDeviceSynchronize();
}

}  // namespace conformance::BINARY
