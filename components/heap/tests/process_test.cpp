// Tests addresses and resource limits, with PEs as processes.
#include <sys/resource.h>

#include "footprint.hpp"
#include "process_job.hpp"

namespace isomem::heap {
namespace {

#ifdef __SANITIZE_THREAD__
constexpr bool kUnderThreadSanitizer = true;
#elif defined(__clang__)
constexpr bool kUnderThreadSanitizer = __has_feature(thread_sanitizer);
#else
constexpr bool kUnderThreadSanitizer = false;
#endif

void set_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = value;
  EXPECT_EQ(setrlimit(resource, &limit), 0);
}

uint64_t address_space_in_use() {
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

void expect_common_base(const TestHeap& heap) {
  for (char* base : support::allgather(heap.world, heap.layout.base)) {
    EXPECT_EQ(static_cast<void*>(base), static_cast<void*>(heap.layout.base));
  }
}

TEST(Processes, AgreeOnAnAddressThatAllCanHave) {
  if (kUnderThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer leaves no room for a common address";
  ProcessJob(3).run([](const isomem_job& job) {
    char* taken = nullptr;
    for (int32_t blocker = 0; blocker < 3; ++blocker) {
      {
        TestHeap heap(job, {.max_bytes = 128 * kGiB});
        expect_common_base(heap);
        EXPECT_NE(static_cast<void*>(heap.layout.base), static_cast<void*>(taken));
        heap.expect_shared(heap.world, heap.offset(heap.allocate(8)));
        taken = heap.layout.base;
      }
      if (job.world->rank != blocker) continue;
      // Getting the address also shows that the heap gave it back.
      EXPECT_EQ(mmap(taken, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), taken);
    }
  });
}

TEST(Processes, SixtyFourOrdinaryUsersFitTheUsualLimits) {
  if (kUnderThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer leaves no room for 8 TiB";
  ProcessJob(64).run([](const isomem_job& job) {
    set_limit(RLIMIT_NOFILE, 1024);
    // Root is exempt from the limit on descriptors in flight.
    if (constexpr uid_t kNobody = 65534; getuid() == 0 && setuid(kNobody) != 0) {
      std::puts("cannot give up root: the limit on descriptors in flight is not tested");
    }
    TestHeap heap(job, {.max_bytes = 128 * kGiB});
    expect_common_base(heap);
    heap.expect_shared(heap.world, heap.offset(heap.allocate(8)));
  });
}

TEST(Processes, NameTheLimitThatOneOfThemHits) {
  ProcessJob(2).run([](const isomem_job& job) {
    const auto with_limit = [&](int resource, rlim_t value, const std::function<void()>& body) {
      rlimit before{};
      getrlimit(resource, &before);
      if (job.world->rank == 1) set_limit(resource, value);
      support::Error error = failure_of(body);
      set_limit(resource, before.rlim_cur);
      return error;
    };
    expect_error(with_limit(RLIMIT_AS, address_space_in_use() + 4 * kGiB,
                            [&] { const TestHeap heap(job, {.max_bytes = 8 * kGiB}); }),
                 ISOMEM_ERROR_OUT_OF_MEMORY,
                 {"on PE 1", "NVSHMEM_MAX_MEMORY_PER_GPU", "ulimit -v"});

    TestHeap heap(job);
    const auto allocate = [&] { heap.allocate(3 * kMiB); };
    expect_error(with_limit(RLIMIT_FSIZE, kMiB, allocate), ISOMEM_ERROR_OUT_OF_MEMORY,
                 {"on PE 1", "ulimit -f"});
    heap.expect_shared(heap.world, heap.offset(heap.allocate(3 * kMiB)));
  });
}

TEST(Processes, RunningOffASlotFaultsBeforeItReachesAPeer) {
  ProcessJob(2).run([](const isomem_job& job) {
    const TestHeap heap(job, {.fixed_size = 1, .max_bytes = 2 * kMiB});
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    // write() reports a bad address where a load would crash.
    EXPECT_EQ(write(ends[1], heap.at(2 * kMiB - 1, 0), 1), 1);
    EXPECT_EQ(write(ends[1], heap.at(2 * kMiB - 1, 0) + 1, 1), -1);
  });
}

}  // namespace
}  // namespace isomem::heap
