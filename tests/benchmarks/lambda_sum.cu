// Times an allreduce whose operator is a lambda beside the built-in sum, in a block and on a
// stream.
#include <algorithm>
#include <isomem/isomem.hpp>

#include "../../sdk/examples/gpu.hpp"

namespace isomem::benchmarks {

constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;

template <class Operator>
__global__ void sum_repeatedly(float* dest, const float* source, size_t count, int times,
                               Operator op) {
  for (int time = 0; time < times; ++time) reduce(on_block, kWorld, dest, source, count, op);
}

// Runs the two in turns, and prints the shortest time of each.
template <class BuiltIn, class Own>
void compare(const char* form, size_t bytes, int times, BuiltIn built_in, Own own) {
  cudaEvent_t start, stop;
  CUDA_CHECK(cudaEventCreate(&start));
  CUDA_CHECK(cudaEventCreate(&stop));
  float best[2] = {1e9, 1e9};
  for (int turn = 0; turn < 10; ++turn) {
    nvshmemx_barrier_all_on_stream(nullptr);
    CUDA_CHECK(cudaEventRecord(start));
    turn % 2 == 0 ? built_in() : own();
    CUDA_CHECK(cudaEventRecord(stop));
    CUDA_CHECK(cudaDeviceSynchronize());
    float milliseconds = 0;
    CUDA_CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
    best[turn % 2] = std::min(best[turn % 2], 1000 * milliseconds / times);
  }
  CUDA_CHECK(cudaEventDestroy(start));
  CUDA_CHECK(cudaEventDestroy(stop));
  if (nvshmem_my_pe() != 0) return;
  printf("%-6s %9zu B   built-in %8.2f us   lambda %8.2f us   %.2fx\n", form, bytes, best[0],
         best[1], best[1] / best[0]);
}

void time_sums() {
  constexpr int kTimes = 20;
  const auto add = [] __device__(float a, float b) { return a + b; };
  auto source = SymmetricArray<float>::zeroed(4 << 20);
  SymmetricArray<float> dest(source.size());
  for (const size_t count : {2, 1 << 10, 64 << 10, 4 << 20}) {
    const auto in_block = [&](auto op) {
      sum_repeatedly<<<1, 512>>>(dest.data(), source.data(), count, kTimes, op);
    };
    const auto queued = [&](auto op) {
      for (int time = 0; time < kTimes; ++time) {
        reduce(on_stream(nullptr), kWorld, dest.data(), source.data(), count, op);
      }
    };
    const size_t bytes = count * sizeof(float);
    compare(
        "block", bytes, kTimes, [&] { in_block(sum); }, [&] { in_block(add); });
    compare(
        "stream", bytes, kTimes, [&] { queued(sum); }, [&] { queued(add); });
  }
}

}  // namespace isomem::benchmarks

int main() try {
  const int gpus = count_gpus_or_skip();
  nvshmem_init();
  CUDA_CHECK(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  isomem::benchmarks::time_sums();
  nvshmem_finalize();
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
