// Times gather and scatter of 1 MiB a PE beside fcollect of the same size.
// Prints "row,pes,value,unit" on PE 0, and fails if a rooted collective is the slower.
#include <nvshmem.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace {

constexpr size_t kBytes = 1 << 20;
constexpr int kCalls = 50;
constexpr int kRepeats = 9;
constexpr double kNoise = 1.05;

__global__ void in_block(int kind, char* dest, const char* source) {
  for (int call = 0; call < kCalls; ++call) {
    if (kind == 0) nvshmemx_fcollectmem_block(NVSHMEM_TEAM_WORLD, dest, source, kBytes);
    if (kind == 1) nvshmemx_gathermem_block(NVSHMEM_TEAM_WORLD, dest, source, kBytes, 0);
    if (kind == 2) nvshmemx_scattermem_block(NVSHMEM_TEAM_WORLD, dest, source, kBytes, 0);
  }
}

void on_stream(int kind, char* dest, const char* source) {
  for (int call = 0; call < kCalls; ++call) {
    if (kind == 0) nvshmemx_fcollectmem_on_stream(NVSHMEM_TEAM_WORLD, dest, source, kBytes, 0);
    if (kind == 1) nvshmemx_gathermem_on_stream(NVSHMEM_TEAM_WORLD, dest, source, kBytes, 0, 0);
    if (kind == 2) nvshmemx_scattermem_on_stream(NVSHMEM_TEAM_WORLD, dest, source, kBytes, 0, 0);
  }
}

template <class Run>
double median_microseconds(Run run) {
  std::vector<double> times;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    nvshmem_barrier_all();
    const auto start = std::chrono::steady_clock::now();
    run();
    if (cudaDeviceSynchronize() != cudaSuccess) nvshmem_global_exit(2);
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    times.push_back(took.count() / kCalls);
  }
  std::sort(times.begin(), times.end());
  return times[kRepeats / 2];
}

}  // namespace

int main() {
  if (cudaFree(nullptr) != cudaSuccess) {
    std::puts("Skipped: there is no GPU");
    return 77;
  }
  nvshmem_init();
  const int pes = nvshmem_n_pes();
  auto* source = static_cast<char*>(nvshmem_calloc(pes, kBytes));
  auto* dest = static_cast<char*>(nvshmem_calloc(pes, kBytes));

  bool holds = true;
  for (const bool queued : {true, false}) {
    double fcollect = 0;
    for (int kind = 0; kind < 3; ++kind) {
      const double time = median_microseconds([&] {
        if (queued) return on_stream(kind, dest, source);
        in_block<<<1, 512>>>(kind, dest, source);
      });
      if (kind == 0) fcollect = time;
      if (nvshmem_my_pe() != 0) continue;
      const char* names[] = {"fcollect", "gather", "scatter"};
      std::printf("%s_%s_1MiB,%d,%.3f,us\n", queued ? "stream" : "block", names[kind], pes, time);
      holds = holds && time <= fcollect * kNoise;
    }
  }
  nvshmem_finalize();
  return holds ? 0 : 1;
}
