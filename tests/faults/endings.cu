// Programs that destroy their CUDA context before finalize, and kernels that poll a PE that left.
#include <nvshmemx.h>

#include "scenario.hpp"

namespace isomem::faults {
namespace {

__global__ void send(uint64_t* word, int pe) {
  nvshmem_uint64_p(word, 42, pe);
  nvshmem_quiet();
}

__global__ void test_for_ever(uint64_t* word) {
  while (nvshmem_uint64_test(word, NVSHMEM_CMP_EQ, 42) == 0) continue;
}
__global__ void fetch_for_ever(uint64_t* word) {
  while (nvshmem_signal_fetch(word) != 42) __nanosleep(10000);
}
__global__ void retry_for_ever(uint64_t* word) {
  while (isomem_uint64_wait_until_for(word, NVSHMEM_CMP_EQ, 42, 0.01) != 0) continue;
}

uint64_t* exchange_words() {
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  uint64_t* memory = start();
  send<<<1, 1>>>(memory, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
  nvshmemx_barrier_all_on_stream(nullptr);
  uint64_t word = 0;
  REQUIRE(cudaMemcpy(&word, memory, sizeof word, cudaMemcpyDefault) == cudaSuccess && word == 42);
  nvshmem_barrier_all();
  return memory;
}

}  // namespace

SCENARIO(resets) {
  exchange_words();
  REQUIRE(cudaDeviceReset() == cudaSuccess);
  usleep(200000);  // The library's threads go on polling.
  if (args.at(0) == "returns") return;
  void* fresh = nullptr;  // It lies in a new context, which finalize must leave alone.
  if (args.at(0) == "starts_again") REQUIRE(cudaMalloc(&fresh, 1 << 20) == cudaSuccess);
  nvshmem_finalize();
  if (fresh == nullptr) return;
  REQUIRE(cudaMemset(fresh, 0, 1 << 20) == cudaSuccess && cudaFree(fresh) == cudaSuccess);
}

// The handler is set up before CUDA starts, so it runs after CUDA's own.
SCENARIO(finalizes_after_cuda) {
  static uint64_t* memory = nullptr;
  std::atexit([] {
    nvshmem_free(memory);
    nvshmem_finalize();
    std::puts("finalized");
  });
  memory = exchange_words();
}

// For four PEs, of which each that remains polls in its own way.
SCENARIO(kernels_poll) {
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  uint64_t* memory = start();
  if (is_faulty_pe()) return;
  const int me = nvshmem_my_pe();
  (me == 0 ? test_for_ever : me == 1 ? fetch_for_ever : retry_for_ever)<<<1, 32>>>(memory);
  cudaDeviceSynchronize();
  _exit(50);
}

}  // namespace isomem::faults
