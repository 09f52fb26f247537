// This file includes the host's header first, and both inside extern "C", as some programs do.
extern "C" {
#include <nvshmem_host.h>
}
extern "C" {
#include <nvshmem.h>
}

#include "programs/units.hpp"

namespace conformance::BINARY {

#ifdef __CUDACC_RDC__
__device__ void put_to_next(int* slot);  // The other file's, which must see the same job.
#else
static __device__ void put_to_next(int* slot) {
  nvshmem_int_atomic_add(slot, nvshmem_my_pe() + 1, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}
#endif

static __global__ void shift(int* slot) {
  if (threadIdx.x == 5) put_to_next(slot);
  nvshmemx_barrier_all_block();
}

// In a .cu file, host calls go through the declarations that both sides share.
cudaError_t second_shift(int* slot) {
  nvshmem_int_p(slot, 0, nvshmem_my_pe());
  nvshmem_barrier_all();
  shift<<<1, 64>>>(slot);
  return cudaDeviceSynchronize();
}

}  // namespace conformance::BINARY
