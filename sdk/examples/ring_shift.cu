// The smallest whole program: each PE's kernel writes its rank into the next PE's memory.
//
//   shmem-run -n 4 ring_shift
#include <nvshmem.h>

#include <cstdio>

#include "gpu.hpp"

__global__ void shift(int* inbox) {
  const int me = nvshmem_my_pe();
  // A remote address is one's own address of the object, and the PE whose copy is meant.
  nvshmem_int_p(inbox, me, (me + 1) % nvshmem_n_pes());
}

int main() {
  const int gpus = count_gpus_or_skip();
  nvshmem_init();
  // Choose the GPU after init, which tells a PE its rank on this node, and before any allocation.
  CUDA_CHECK(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  cudaStream_t stream;
  CUDA_CHECK(cudaStreamCreate(&stream));

  // Every PE makes the same allocation, so each has a copy that the others can reach.
  auto* inbox = static_cast<int*>(nvshmem_malloc(sizeof(int)));
  if (inbox == nullptr) return 1;

  shift<<<1, 1, 0, stream>>>(inbox);
  CUDA_CHECK(cudaGetLastError());
  // A put only starts the transfer. After the barrier, every PE's has arrived.
  nvshmemx_barrier_all_on_stream(stream);
  int received = -1;
  CUDA_CHECK(cudaMemcpyAsync(&received, inbox, sizeof(int), cudaMemcpyDeviceToHost, stream));
  CUDA_CHECK(cudaStreamSynchronize(stream));

  const int me = nvshmem_my_pe();
  const int previous = (me + nvshmem_n_pes() - 1) % nvshmem_n_pes();
  std::printf("PE %d received %d%s\n", me, received,
              received == previous ? "" : ", which is wrong");

  nvshmem_free(inbox);
  CUDA_CHECK(cudaStreamDestroy(stream));
  nvshmem_finalize();
  return received == previous ? 0 : 1;
}
