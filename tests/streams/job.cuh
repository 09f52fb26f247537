// What this folder's scenarios share. Each scenario runs several cases in one job, to save inits.
#pragma once

#include <initializer_list>
#include <utility>

#include "../faults/scenario.hpp"

#define REQUIRE_CUDA(call) REQUIRE((call) == cudaSuccess)

namespace isomem::faults {

inline constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;

inline int next_pe() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

inline void start_on_gpu() {
  REQUIRE_CUDA(cudaSetDevice(0));
  nvshmem_init();
  nvshmem_barrier_all();
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  REQUIRE_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline uint64_t* symmetric_words(size_t count, uint64_t value = 0) {
  auto* words = static_cast<uint64_t*>(nvshmem_malloc(count * sizeof(uint64_t)));
  const std::vector<uint64_t> values(count, value);
  REQUIRE_CUDA(cudaMemcpy(words, values.data(), count * sizeof(uint64_t), cudaMemcpyDefault));
  REQUIRE_CUDA(cudaDeviceSynchronize());
  nvshmem_barrier_all();
  return words;
}

inline uint64_t word_at(const uint64_t* on_gpu) {
  uint64_t value = 0;
  REQUIRE_CUDA(cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDefault));
  return value;
}

inline void run_cases(std::initializer_list<std::pair<const char*, void (*)()>> cases) {
  start_on_gpu();
  for (const auto& [name, run] : cases) {
    if (nvshmem_my_pe() == 0) print_line(name);
    run();
    REQUIRE_CUDA(cudaDeviceSynchronize());
    nvshmem_barrier_all();
  }
  nvshmem_finalize();
}

}  // namespace isomem::faults
