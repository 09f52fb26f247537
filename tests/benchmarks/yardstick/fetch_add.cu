// The yardstick's fetch-add on many words, since its time depends on where the word lies.
// Build it on either library with build-on, and run it on 2 PEs.
#include <nvshmem.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <vector>

namespace {

constexpr int kPlaces = 128;
constexpr int kWordsApart = 512;
constexpr int kCalls = 2000;

__device__ float nanoseconds[kPlaces];

__device__ uint64_t now() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// Each call needs the result of the one before.
__global__ void time_chain(uint64_t* word, int calls, int place) {
  uint64_t seen = 0;
  const uint64_t start = now();
  for (int call = 0; call < calls; ++call) {
    seen = nvshmem_uint64_atomic_fetch_add(word, 1 + (seen >> 40), 1);
  }
  *word = seen;
  nanoseconds[place] = static_cast<float>(now() - start) / calls;
}

cudaError_t report(uint64_t* words) {
  for (int place = 0; place < kPlaces; ++place) {
    time_chain<<<1, 1>>>(words + place * kWordsApart, kCalls, place);
  }
  std::vector<float> times(kPlaces);
  cudaError_t status = cudaGetLastError();
  if (status == cudaSuccess) {
    status = cudaMemcpyFromSymbol(times.data(), nanoseconds, sizeof nanoseconds);
  }
  if (status != cudaSuccess) return status;
  std::sort(times.begin(), times.end());
  std::printf("mean %.0f ns; deciles", std::accumulate(times.begin(), times.end(), 0.0) / kPlaces);
  for (int decile = 0; decile <= 10; ++decile) {
    std::printf(" %.0f", times[decile * (kPlaces - 1) / 10]);
  }
  std::printf("\n");
  return cudaSuccess;
}

}  // namespace

int main() {
  cudaError_t status = cudaSetDevice(0);
  nvshmem_init();
  auto* words = static_cast<uint64_t*>(nvshmem_calloc(kPlaces * kWordsApart, sizeof(uint64_t)));
  if (status == cudaSuccess && nvshmem_my_pe() == 0) status = report(words);
  if (status != cudaSuccess) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    nvshmem_global_exit(1);
  }
  nvshmem_free(words);
  nvshmem_finalize();
}
