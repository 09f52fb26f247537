// Tests allocation and growth on system memory, with PEs as threads.
#include <isomem/testing/thread_job.hpp>

#include "backing/memory_limits.hpp"
#include "footprint.hpp"
#include "test_heap.hpp"

namespace isomem::heap {
namespace {

using testing::ThreadJob;

TEST(Heap, StartsEmptyAndGrowsInStepsThatSuitTheRequest) {
  ThreadJob(3).run([](const isomem_job& job) {
    TestHeap heap(job);
    EXPECT_STREQ(heap.layout.description, "dynamic system-memory heap on memfd");
    EXPECT_EQ(heap.allocate(0), nullptr);
    EXPECT_EQ(heap.committed(), 0U);
    EXPECT_EQ(heap.allocate(8), heap.layout.base);
    EXPECT_EQ(heap.committed(), 2 * kMiB);

    const uint64_t across_steps = heap.offset(heap.allocate(11 * kMiB));
    EXPECT_EQ(across_steps, 256U);
    EXPECT_EQ(heap.committed(), 12 * kMiB);
    heap.expect_shared(heap.world, across_steps);
    heap.expect_shared(heap.world, across_steps + 11 * kMiB - 1);

    heap.allocate(kMiB);
    EXPECT_EQ(heap.committed(), 18 * kMiB);
  });
}

TEST(Heap, HonoursTheMinimumStepUpToItsLimit) {
  ThreadJob(1).run([](const isomem_job& job) {
    TestHeap heap(job, {.max_bytes = 10 * kMiB, .growth_bytes = 5 * kMiB});
    heap.allocate(1);
    EXPECT_EQ(heap.committed(), 6 * kMiB);
    heap.allocate(6 * kMiB);
    EXPECT_EQ(heap.committed(), 10 * kMiB);
  });
}

TEST(Heap, CommunicatesOnlyToGrowAndInTwoRounds) {
  struct Counter {
    const isomem_group* inner;
    int rounds = 0;
  };
  ThreadJob(2).run([](const isomem_job& job) {
    TestHeap heap(job);
    Counter counter{job.world};
    isomem_group counted = *job.world;
    counted.context = &counter;
    counted.allgather = [](void* context, const void* mine, void* all, size_t bytes,
                           isomem_error* error) {
      auto& self = *static_cast<Counter*>(context);
      ++self.rounds;
      return self.inner->allgather(self.inner->context, mine, all, bytes, error);
    };
    void* block = nullptr;
    for (int i = 0; i < 100; ++i) {
      support::check(isomem_heap_allocate, heap.handle, &counted, 1000, 0, &block);
    }
    EXPECT_EQ(counter.rounds, 2);
  });
}

TEST(Heap, ServesMappedPeersInAndOutOfTheWindow) {
  static constexpr int32_t kDomains[] = {7, 7, 3, 7, 7};
  testing::ThreadGroup sevens({0, 1, 3, 4});
  ThreadJob(5).run([&](const isomem_job& job) {
    const int32_t me = job.world->rank;
    TestHeap heap(job, {.domains = kDomains});
    char* block = heap.allocate(100);
    const isomem_heap_layout& layout = heap.layout;
    EXPECT_EQ(layout.window_first, me < 2 ? 0 : me == 2 ? 2 : 3);
    EXPECT_EQ(layout.window_count, me == 2 ? 1 : 2);
    for (int32_t pe = layout.window_first; pe < layout.window_first + layout.window_count; ++pe) {
      EXPECT_EQ(heap.at(0, pe), block + (pe - me) * layout.stride);
    }
    for (const int32_t pe : {-1, 5, me == 2 ? 0 : 2}) EXPECT_EQ(heap.at(0, pe), nullptr);
    EXPECT_EQ(heap.at(layout.span, me), nullptr);
    if (me != 2) heap.expect_shared(*sevens.member(me < 2 ? me : me - 1), 99);
  });
}

TEST(Heap, AlignsOnEveryPeWhenAddressesDiffer) {
  ThreadJob(6).run([](const isomem_job& job) {
    TestHeap heap(job);
    heap.allocate(1);
    for (const uint64_t alignment : {uint64_t{1}, uint64_t{4096}, 4 * kMiB}) {
      EXPECT_EQ(address_bits(heap.allocate(1, alignment)) % std::max<uint64_t>(alignment, 256), 0U);
    }
    for (const uint64_t alignment : {uint64_t{48}, uint64_t{1} << 63}) {
      expect_error(failure_of([&] { heap.allocate(1, alignment); }), ISOMEM_ERROR_INVALID_VALUE,
                   {fmt::format("alignment is {}", alignment), "power of two"});
    }
  });
}

TEST(Heap, ResizesInPlaceWhereItCan) {
  ThreadJob(2).run([](const isomem_job& job) {
    TestHeap heap(job, {.max_bytes = 8 * kMiB});
    char* lower = heap.allocate(1000);
    char* upper = heap.allocate(1000);
    EXPECT_FALSE(heap.resize(lower, 2000));
    EXPECT_TRUE(heap.resize(lower, 10));
    EXPECT_EQ(heap.find(lower).second, 10U);
    EXPECT_TRUE(heap.resize(upper, 5 * kMiB));
    heap.expect_shared(heap.world, heap.offset(upper) + 5 * kMiB - 1);
    for (const uint64_t bytes : {8 * kMiB, UINT64_MAX}) EXPECT_FALSE(heap.resize(upper, bytes));
    EXPECT_EQ(heap.find(upper + 77), std::make_pair(static_cast<void*>(upper), 5 * kMiB));
  });
}

TEST(Heap, ExhaustionGivesTheFiguresAndLeavesItUsable) {
  for (const int32_t fixed_size : {0, 1}) {
    ThreadJob(2).run([&](const isomem_job& job) {
      TestHeap heap(job, {.fixed_size = fixed_size, .max_bytes = 4 * kMiB});
      EXPECT_EQ(heap.committed(), fixed_size != 0 ? 4 * kMiB : 0);
      heap.allocate(3 * kMiB);
      for (const uint64_t bytes : {kMiB + 1, UINT64_MAX}) {
        expect_error(failure_of([&] { heap.allocate(bytes); }), ISOMEM_ERROR_OUT_OF_MEMORY,
                     {fmt::format("cannot allocate {} bytes", bytes), "1048576 bytes free",
                      fixed_size != 0 ? "SYMMETRIC_SIZE" : "MAX_MEMORY_PER_GPU"});
      }
      heap.expect_shared(heap.world, heap.offset(heap.allocate(kMiB)) + kMiB - 1);
    });
  }
}

TEST(Heap, NamesBadAndDoubleFrees) {
  ThreadJob(1).run([](const isomem_job& job) {
    TestHeap heap(job);
    const auto expect_refused = [&](void* block, const char* cause) {
      expect_error(failure_of([&] { heap.free(block); }), ISOMEM_ERROR_INVALID_VALUE,
                   {fmt::format("cannot free {}", block), cause});
      expect_error(failure_of([&] { heap.resize(block, 8); }), ISOMEM_ERROR_INVALID_VALUE, {cause});
    };
    int local = 0;
    expect_refused(&local, "not in the symmetric heap");
    char* block = heap.allocate(1000);
    expect_refused(block + 256, "256 bytes into the allocation of 1000 bytes");
    expect_error(failure_of([&] { heap.find(block + 1000); }), ISOMEM_ERROR_INVALID_VALUE,
                 {"no live allocation"});
    heap.free(nullptr);
    heap.free(block);
    expect_refused(block, "double free");
    EXPECT_EQ(heap.allocate(1000), block);
  });
}

TEST(Heap, RefusesABadOrUnequalConfigOnAllPes) {
  ThreadJob(3).run([](const isomem_job& job) {
    const bool odd = job.world->rank == 2;
    const auto create = [&](const isomem_heap_config& config) {
      return failure_of([&] { const TestHeap heap(job, config); });
    };
    expect_error(create({.max_bytes = odd ? 4 * kMiB : 2 * kMiB}), ISOMEM_ERROR_SYMMETRY,
                 {"PE 0 has 2097152", "PE 2 has 4194304"});
    expect_error(create({.fixed_size = odd}), ISOMEM_ERROR_SYMMETRY, {"fixed"});
    expect_error(create({.max_bytes = odd ? UINT64_MAX : kMiB}), ISOMEM_ERROR_INVALID_VALUE,
                 {"on PE 2", "not possible"});
    expect_error(create({.growth_bytes = 3 * kMiB, .pool = 1}), ISOMEM_ERROR_INVALID_VALUE,
                 {"step of 3145728 bytes"});
    EXPECT_NE(create({.memory = ISOMEM_MEMORY_DEVICE}).status(), ISOMEM_OK);
  });
}

TEST(Heap, NoticesPesThatGrowDifferently) {
  ThreadJob(2).run([](const isomem_job& job) {
    TestHeap heap(job);
    expect_error(failure_of([&] { heap.allocate(job.world->rank == 0 ? 8 : 64 * kMiB); }),
                 ISOMEM_ERROR_SYMMETRY, {"PE 0 wants 2097152 bytes", "PE 1 wants 67108864 bytes"});
    heap.expect_shared(heap.world, heap.offset(heap.allocate(8)));
  });
}

TEST(Heap, AnswersOtherThreadsWhileItGrows) {
  ThreadJob(2).run([](const isomem_job& job) {
    TestHeap heap(job);
    char* first = heap.allocate(64);
    std::jthread reader([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        EXPECT_EQ(heap.find(first + 63).first, first);
        EXPECT_EQ(*heap.at(heap.committed() - 1, 1 - job.world->rank), 0);
        std::this_thread::yield();
      }
    });
    for (int i = 0; i < 40; ++i) heap.allocate(kMiB / 2);
    barrier(heap.world);
    reader = {};
    barrier(heap.world);
  });
}

TEST(Heap, CommitsItsMemoryAndLeaksNothingWhenRecreated) {
  const Footprint before = Footprint::now();
  ThreadJob(3).run([&](const isomem_job& job) {
    for (int cycle = 0; cycle < 30; ++cycle) {
      TestHeap heap(job, {.fixed_size = cycle % 2, .max_bytes = 4 * kMiB});
      heap.allocate(1);
      heap.allocate(2 * kMiB);
      barrier(heap.world);
      if (job.world->rank == 0 && cycle < 2) {
        const Footprint held = Footprint::now();
        EXPECT_EQ(held.descriptors, before.descriptors + 3);
        EXPECT_EQ(held.heap_bytes, 3 * 4 * kMiB);
      }
      barrier(heap.world);
    }
  });
  EXPECT_EQ(Footprint::now(), before);
}

TEST(Heap, ASlowPeerCanStillReadAfterItsOwnerHasLeft) {
  ThreadJob(2).run([](const isomem_job& job) {
    auto heap = std::make_unique<TestHeap>(job);
    *heap->allocate(1) = 42;
    if (job.world->rank == 0) heap.reset();
    barrier(*job.world);
    if (heap != nullptr) {
      EXPECT_EQ(*heap->at(0, 0), 42);
    }
  });
}

TEST(Heap, LargeBlocksGoPast4GiB) {
  const support::Error room = failure_of([] { MemoryLimits().require_free_memory(5 * kGiB); });
  if (room.status() != ISOMEM_OK) GTEST_SKIP() << room.what();
  ThreadJob(1).run([](const isomem_job& job) {
    TestHeap heap(job, {.max_bytes = 8 * kGiB});
    heap.allocate(1);
    char* block = heap.allocate(4 * kGiB + kMiB);
    block[4 * kGiB] = 1;
    EXPECT_EQ(block[0], 0);
    EXPECT_EQ(heap.find(block + 4 * kGiB).second, 4 * kGiB + kMiB);
  });
}

}  // namespace
}  // namespace isomem::heap
