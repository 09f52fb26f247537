// Tests that a failure on one PE rolls growth back on all.
#include <isomem/testing/thread_job.hpp>

#include "backing/memfd_backing.hpp"
#include "footprint.hpp"
#include "heaps/dynamic_heap.hpp"
#include "test_heap.hpp"

namespace isomem::heap {
namespace {

enum class Stage { kNone, kCommit, kMap, kAttach };

// Makes one stage fail on this PE's thread, for steps of at least `from_bytes`.
struct Fault {
  Stage stage = Stage::kNone;
  uint64_t from_bytes = 0;
  isomem_status status = ISOMEM_ERROR_INTERNAL;

  void throw_if_due(Stage now, uint64_t bytes) const {
    if (now == stage && bytes >= from_bytes) throw support::Error(status, "the planted fault");
  }
};
thread_local Fault fault;
thread_local bool backing_allows_spanning = true;

class FaultyBacking final : public MemfdBacking {
  bool blocks_span_steps() const override { return backing_allows_spanning; }
  std::unique_ptr<OwnMemory> commit(const Placement& place) override {
    fault.throw_if_due(Stage::kCommit, place.bytes);
    return MemfdBacking::commit(place);
  }
  std::unique_ptr<Mapping> map_peer(const Placement& place, const Descriptor& descriptor,
                                    const ShareableHandle& shareable) override {
    fault.throw_if_due(Stage::kMap, place.bytes);
    return MemfdBacking::map_peer(place, descriptor, shareable);
  }
};

struct FaultyHeap {
  static constexpr int32_t kPes = 12;  // More than a PE asks at once, so that some have to wait.
  static constexpr int32_t kDomains[kPes] = {};

  FaultyHeap(const isomem_job& job, uint64_t growth_bytes)
      : heap({.job = &job,
              .max_bytes = 64 * kMiB,
              .growth_bytes = growth_bytes,
              .domains = kDomains,
              .observer = &attached.bytes,
              .attach = attach,
              .detach = detach},
             "faulty heap", [](const isomem_heap_config&) -> std::unique_ptr<Backing> {
               return std::make_unique<FaultyBacking>();
             }) {}

  static isomem_status attach(void* observer, const isomem_group* group,
                              const isomem_region* region, isomem_error* error) {
    return support::to_status(error, [&] {
      support::all_or_none(*group, [&] { fault.throw_if_due(Stage::kAttach, region->bytes); });
      *static_cast<uint64_t*>(observer) += region->bytes;
    });
  }
  static void detach(void* observer, const isomem_region* region) {
    *static_cast<char*>(region->address) = 0;  // It is still mapped.
    *static_cast<uint64_t*>(observer) -= region->bytes;
  }
  uint64_t committed() const { return *heap.layout().committed_bytes; }

  // Declared before the heap, so that it is checked after the heap is destroyed.
  struct Balance {
    ~Balance() { EXPECT_EQ(bytes, 0U) << "attached and never detached"; }
    uint64_t bytes = 0;
  } attached;
  DynamicHeap heap;
};

// Collective. All PEs share this process, so PE 0 measures while the others wait.
Footprint job_footprint(const isomem_group& world) {
  barrier(world);
  return support::allgather(world, world.rank == 0 ? Footprint::now() : Footprint{})[0];
}

TEST(Rollback, AFailureOnOnePeUndoesGrowthOnAll) {
  testing::ThreadJob(FaultyHeap::kPes).run([](const isomem_job& job) {
    const isomem_group& world = *job.world;
    FaultyHeap faulty(job, 0);
    *faulty.heap.allocate(world, 1, 0) = 42;
    const Footprint before = job_footprint(world);
    for (const Stage stage : {Stage::kCommit, Stage::kMap, Stage::kAttach}) {
      if (world.rank == 5) fault = {stage};
      expect_error(failure_of([&] { faulty.heap.allocate(world, 2 * kMiB, 0); }),
                   ISOMEM_ERROR_INTERNAL, {"on PE 5: the planted fault"});
      EXPECT_EQ(job_footprint(world), before);
      EXPECT_EQ(faulty.committed(), 2 * kMiB);
      EXPECT_EQ(faulty.attached.bytes, 2 * kMiB);
    }

    fault = {};
    faulty.heap.allocate(world, 2 * kMiB, 0)[2 * kMiB - 1] = static_cast<char>(world.rank);
    barrier(world);
    for (int32_t pe = 0; pe < world.count; ++pe) {
      EXPECT_EQ(*faulty.heap.address(0, pe), 42);
      EXPECT_EQ(*faulty.heap.address(2 * kMiB + 255, pe), pe);
    }
    barrier(world);
  });
}

TEST(Rollback, RetriesWithTheSmallestStepWhenThePreferredOneDoesNotFit) {
  for (const Stage stage : {Stage::kCommit, Stage::kMap, Stage::kAttach}) {
    testing::ThreadJob(3).run([&](const isomem_job& job) {
      FaultyHeap faulty(job, 10 * kMiB);
      if (job.world->rank == 1) fault = {stage, 4 * kMiB, ISOMEM_ERROR_OUT_OF_MEMORY};
      EXPECT_NE(faulty.heap.allocate(*job.world, kMiB, 0), nullptr);
      EXPECT_EQ(faulty.committed(), 2 * kMiB);
      expect_error(failure_of([&] { faulty.heap.allocate(*job.world, 5 * kMiB, 0); }),
                   ISOMEM_ERROR_OUT_OF_MEMORY,
                   {"cannot allocate 5242880 bytes", "1048576 bytes free", "on PE 1"});
    });
  }
}

TEST(Heap, KeepsBlocksWithinStepsIfAnyPeNeedsThat) {
  testing::ThreadJob(2).run([](const isomem_job& job) {
    backing_allows_spanning = job.world->rank == 0;
    FaultyHeap faulty(job, 0);
    const char* first = faulty.heap.allocate(*job.world, 1, 0);
    EXPECT_EQ(faulty.heap.allocate(*job.world, 3 * kMiB, 0), first + 2 * kMiB);
  });
}

}  // namespace
}  // namespace isomem::heap
