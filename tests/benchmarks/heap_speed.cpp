// CPU time of the heap's own work on one PE, in turns with the C library's malloc.
#include <isomem/abi/heap.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <isomem/support/error.hpp>
#include <isomem/testing/thread_job.hpp>

namespace {

using isomem::support::check;

template <class Body>
double cpu_nanoseconds(Body&& body) {
  timespec start{};
  timespec end{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  body();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return 1e9 * static_cast<double>(end.tv_sec - start.tv_sec) +
         static_cast<double>(end.tv_nsec - start.tv_nsec);
}

// The time of one call, while random blocks among `live` are replaced by others of random size.
template <class Allocate, class Free>
double churn(size_t live, Allocate&& allocate, Free&& free) {
  constexpr int kPairs = 100'000;
  std::vector<void*> blocks(live);
  uint64_t state = 1;
  const auto replace = [&](int count) {
    for (int pair = 0; pair < count; ++pair) {
      state = state * 6364136223846793005 + 1442695040888963407;
      void*& block = blocks[(state >> 40) % live];
      free(block);
      block = allocate(1 + (state >> 20) % 8192);
    }
  };
  replace(kPairs);
  const double took = cpu_nanoseconds([&] { replace(kPairs); });
  for (void* block : blocks) free(block);
  return took / (2 * kPairs);
}

void measure(const isomem_job& job) {
  const int32_t domain = 0;
  const isomem_heap_config config{
      .size = sizeof config, .job = &job, .max_bytes = uint64_t{128} << 30, .domains = &domain};
  isomem_heap* heap = nullptr;
  const auto allocate = [&](size_t bytes) {
    void* block = nullptr;
    check(isomem_heap_allocate, heap, job.world, bytes, 0, &block);
    return block;
  };
  const double start = cpu_nanoseconds([&] {
    check(isomem_heap_create, &config, &heap);
    allocate(8);
  });
  std::printf("create and first allocation: %.0f us\n", start / 1000);

  for (const size_t live : {1, 100, 10'000}) {
    double ours = 1e9;
    double floor = 1e9;
    for (int turn = 0; turn < 5; ++turn) {
      ours = std::min(
          ours, churn(live, allocate, [&](void* block) { check(isomem_heap_free, heap, block); }));
      floor = std::min(floor, churn(live, std::malloc, std::free));
    }
    std::printf("%5zu live blocks: %.0f ns a call; malloc and free: %.0f ns\n", live, ours, floor);
  }
  isomem_heap_destroy(heap);
}

}  // namespace

int main() { isomem::testing::ThreadJob(1).run(measure); }
