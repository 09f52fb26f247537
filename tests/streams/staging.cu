// The proxy stages GPU memory while the program is blocked in the driver behind a waiting kernel.
#include <algorithm>

#include "job.cuh"

namespace isomem::faults {
namespace {

constexpr size_t kMaxBytes = 300000;

// Puts `from` into the next PE's `inbox`, and gets that back. The pause lets the host block first.
__global__ void there_and_back(char* back, char* inbox, const char* from, size_t bytes, int pe) {
  __nanosleep(1000000);
  nvshmem_putmem(inbox, from, bytes, pe);
  nvshmem_quiet();
  nvshmem_getmem(back, inbox, bytes, pe);
}

__global__ void through_own_allocation(uint64_t* inbox, uint64_t* faults, int pe) {
  constexpr size_t kCount = 200;
  auto* const words = static_cast<uint64_t*>(malloc(2 * kCount * sizeof(uint64_t)));
  for (size_t at = 0; at < 2 * kCount; ++at) words[at] = at;
  nvshmem_uint64_put(inbox, words, kCount, pe);
  nvshmem_quiet();
  nvshmem_uint64_get_nbi(words + kCount, inbox, 1, pe);
  nvshmem_quiet();
  nvshmem_uint64_get(words + kCount + 1, inbox + 1, kCount - 1, pe);
  uint64_t wrong = 0;
  for (size_t at = 0; at < kCount; ++at) wrong += static_cast<uint64_t>(words[kCount + at] != at);
  *faults = wrong;
  free(words);
}

__global__ void put_from_every_block(uint64_t* inbox, const uint64_t* from, size_t each, int pe) {
  nvshmemx_uint64_put_block(inbox + blockIdx.x * each, from, each, pe);
}

__global__ void count_up(uint64_t* counter, uint64_t rounds, int pe) {
  __nanosleep(1000000);
  for (uint64_t round = 1; round <= rounds; ++round) {
    nvshmemx_signal_op(counter, 1, NVSHMEM_SIGNAL_ADD, pe);
    nvshmem_signal_wait_until(counter, NVSHMEM_CMP_GE, round);
  }
}

char* device_bytes(size_t count) {
  char* bytes = nullptr;
  REQUIRE_CUDA(cudaMalloc(&bytes, count));
  return bytes;
}

void puts_and_gets() {
  constexpr size_t kRoom = kMaxBytes + 32;
  auto* const inbox = static_cast<char*>(nvshmem_malloc(kRoom));
  char* const back = device_bytes(kRoom);
  unsigned turn = 0;
  for (const size_t bytes : {size_t{513}, size_t{4096}, size_t{70001}, kMaxBytes}) {
    for (const size_t shift : {0, 1, 4, 8}) {
      std::vector<char> sent(kRoom);
      for (char& byte : sent) byte = static_cast<char>(++turn % 251 + 1);
      char* const from = device_bytes(kRoom);
      char* const large = device_bytes(4 << 20);
      REQUIRE_CUDA(cudaMemcpy(from, sent.data(), kRoom, cudaMemcpyDefault));
      REQUIRE_CUDA(cudaMemset(back, 0, kRoom));
      there_and_back<<<1, 1>>>(back + shift, inbox + shift, from + shift, bytes, next_pe());
      if (shift % 8 == 0) REQUIRE_CUDA(cudaFree(large));
      std::vector<char> got(kRoom);
      REQUIRE_CUDA(cudaMemcpy(got.data(), back, kRoom, cudaMemcpyDefault));
      std::vector<char> expected(kRoom);
      std::copy_n(&sent[shift], bytes, &expected[shift]);
      REQUIRE(got == expected);
      REQUIRE_CUDA(cudaFree(from));
    }
  }
}

void memory_from_a_kernels_malloc() {
  uint64_t* const words = symmetric_words(201, 999);
  through_own_allocation<<<1, 1>>>(words + 1, words, next_pe());
  REQUIRE(word_at(words) == 0);
}

void signal_adds() {
  uint64_t* const counter = symmetric_words(1);
  count_up<<<1, 1>>>(counter, 10, next_pe());
  REQUIRE(word_at(counter) == 10);
}

// It leaves no room for another kernel.
void grid_that_fills_the_gpu() {
  constexpr size_t kBlocks = 1024;
  constexpr size_t kEach = 128;
  uint64_t* const inbox = symmetric_words(kBlocks * kEach);
  auto* const from = reinterpret_cast<uint64_t*>(device_bytes(kEach * sizeof(uint64_t)));
  REQUIRE_CUDA(cudaMemset(from, 1, kEach * sizeof(uint64_t)));
  put_from_every_block<<<kBlocks, 1024>>>(inbox, from, kEach, next_pe());
  REQUIRE_CUDA(cudaDeviceSynchronize());
  nvshmem_barrier_all();
  std::vector<uint64_t> got(kBlocks * kEach);
  REQUIRE_CUDA(cudaMemcpy(got.data(), inbox, got.size() * sizeof(uint64_t), cudaMemcpyDefault));
  REQUIRE(got == std::vector<uint64_t>(got.size(), 0x0101010101010101));
}

SCENARIO(staging) {
  run_cases({{"puts and gets", puts_and_gets},
             {"memory from a kernel's malloc", memory_from_a_kernels_malloc},
             {"signal adds", signal_adds},
             {"a grid that fills the GPU", grid_that_fills_the_gpu}});
}

}  // namespace
}  // namespace isomem::faults
