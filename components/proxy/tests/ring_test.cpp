// The ring, with threads in the place of kernels.
#include <numeric>
#include <random>

#include "configs.hpp"

namespace isomem::proxy::test {
namespace {

constexpr Config kKernelsOverTcp{.capabilities = kLikeTcp, .from_kernels = true};
constexpr Config kKernelsOnOneNode{.from_kernels = true, .has_transport = false};

isomem_ring& ring_of(Pe& pe) { return *const_cast<isomem_ring*>(pe.proxy->ring()); }

void on_threads(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t rank = 0; rank < count; ++rank) threads.emplace_back(body, rank);
}

TEST(Ring, CarriesEachRequestOnceOverManyLaps) {
  Cluster cluster(kKernelsOnOneNode);
  constexpr uint64_t kThreads = 4;
  constexpr uint64_t kEach = ISOMEM_RING_SLOTS * 3 / kThreads;
  constexpr uint64_t kStep = 1ULL << 63 | 1;  // Tests a word's top bit, and its tagged low bit.
  on_threads(kThreads, [&](size_t) {
    for (uint64_t turn = 0; turn < kEach; ++turn) {
      cluster[0].atomic(0, {ISOMEM_ATOMIC_ADD, 8, kStep + turn}, 1, 0);
    }
  });
  cluster[0].order(ISOMEM_REQUEST_QUIET);
  EXPECT_EQ(cluster[1].own_word(0), kThreads * (kEach * kStep + kEach * (kEach - 1) / 2));
}

TEST(Ring, GivesEachThreadItsOwnReplyOverManyLapsOfTheReplySlots) {
  Cluster cluster(kKernelsOnOneNode);
  constexpr uint64_t kThreads = 16;
  constexpr uint64_t kStep = 1ULL << 33 | 1;
  on_threads(kThreads, [&](size_t rank) {
    for (uint64_t turn = 0; turn < 3 * ISOMEM_RING_REPLY_SLOTS / kThreads; ++turn) {
      ASSERT_EQ(cluster[0].atomic(8 * rank, {ISOMEM_ATOMIC_ADD, 8, kStep + rank}, 1, kBlocking),
                turn * (kStep + rank));
    }
  });
}

TEST(Ring, MovesMemoryThatTheProxyCannotAddress) {
  Cluster cluster({.capabilities = kLikeTcp, .device_heap = true, .from_kernels = true});
  Pe& pe = cluster[0];
  std::string source(5000, '\0');
  std::iota(source.begin(), source.end(), '\1');
  for (const uint64_t bytes : {1, 7, 8, 15, 16, 17, 1023, 1024, 1025, 4099}) {
    const uint64_t skew = bytes % 5;
    const uint64_t offset = kRegionBytes - bytes / 2;
    const uint64_t remote = address_of(pe.heap + offset);
    pe.from_kernel({ISOMEM_REQUEST_PUT, 0, 0, 0, 1, remote, address_of(&source[skew]), bytes},
                   KernelMemory::kThreadPrivate);
    pe.order(ISOMEM_REQUEST_QUIET);
    EXPECT_EQ(std::string(cluster[1].own(offset), bytes + 1), source.substr(skew, bytes) + '\0');

    std::string dest(skew + bytes + 16, '*');
    pe.from_kernel({ISOMEM_REQUEST_GET, 0, 0, 0, 1, remote, address_of(&dest[skew]), bytes},
                   KernelMemory::kThreadPrivate);
    EXPECT_EQ(dest, std::string(skew, '*') + source.substr(skew, bytes) + std::string(16, '*'));
  }
}

TEST(Ring, RunsOfValuesMatchAModel) {
  for (const uint64_t capabilities : {kLikeTcp, kLikeNic}) {
    Cluster cluster({.capabilities = capabilities, .from_kernels = true});
    Pe& pe = cluster[0];
    constexpr uint64_t kGap = ISOMEM_RING_SLOTS - 5003;  // So that a lap ends within a run.
    for (uint64_t slot = 0; slot < kGap; ++slot) pe.put_word(pe.heap, 0, 1);
    ring_of(pe).tickets = kGap + 1;  // The proxy waits at the gap, and then finds the runs whole.
    std::mt19937_64 random(3);
    std::string model(kHeapBytes, '\0');
    uint64_t offset = kRegionBytes - 3000;
    for (int run = 0; run < 32; ++run) {
      const uint8_t width = 8 >> run % 4;
      offset = round_to_words(offset);
      for (uint64_t left = 200 + random() % 300; left != 0; --left) {
        const uint64_t value = random();
        std::memcpy(&model[offset], &value, width);
        pe.request({ISOMEM_REQUEST_PUT_VALUE, 0, width, 0, 1, address_of(pe.heap + offset), value});
        offset += run >= 4 && random() % 3 == 0 ? 2 * width : width;
      }
    }
    const uint64_t tickets = std::exchange(ring_of(pe).tickets, kGap);
    pe.put_word(pe.heap, 0, 1);
    ring_of(pe).tickets = tickets;
    pe.order(ISOMEM_REQUEST_QUIET);
    EXPECT_TRUE(std::string(cluster[1].own(), kHeapBytes) == model);
    EXPECT_EQ(pe.failures() + cluster[1].failures(), "");
  }
}

TEST(Ring, OrderingTakesNoSlotWhenAllIsComplete) {
  Cluster cluster(kKernelsOverTcp);
  Pe& pe = cluster[0];
  pe.put_word(pe.heap, 5, 1);
  pe.order(ISOMEM_REQUEST_QUIET);
  EXPECT_EQ(pe.atomic(0, {ISOMEM_ATOMIC_FETCH, 8}, 1, kBlocking), 5);
  for (const uint8_t kind : {ISOMEM_REQUEST_QUIET, ISOMEM_REQUEST_FENCE, ISOMEM_REQUEST_FLUSH}) {
    pe.order(kind);
  }
  EXPECT_EQ(ring_of(pe).tickets, 3);
}

TEST(Ring, AFetchDoesNotMarkEarlierPutsComplete) {
  Cluster cluster(kKernelsOverTcp);
  Pe& pe = cluster[0];
  pe.put_word(pe.heap, 5, 1);
  pe.atomic(0, {ISOMEM_ATOMIC_FETCH, 8}, 0, kBlocking);
  EXPECT_EQ(ring_of(pe).settled, 0);
}

TEST(Ring, AFullRingWaitsForAStalledPeerAndLosesNothing) {
  Cluster cluster(kKernelsOverTcp, [](Cluster& self) { self.max_queued_tasks = 18000; });
  Pe& pe = cluster[0];
  cluster.fabric.set_stalled(1, true);
  constexpr uint64_t kAdds = 70000;  // More than the buffers, the queue and the ring can hold.
  std::atomic<bool> finished = false;
  std::jthread kernel([&] {
    for (uint64_t add = 0; add < kAdds; ++add) pe.atomic(0, {ISOMEM_ATOMIC_ADD, 8, 1}, 1, 0);
    finished = true;
    pe.order(ISOMEM_REQUEST_QUIET);
  });
  EXPECT_TRUE(eventually([&] { return pe.last_awaited_pe == 1; }));
  EXPECT_FALSE(finished);
  cluster.fabric.set_stalled(1, false);
  kernel.join();
  EXPECT_EQ(cluster[1].own_word(0), kAdds);
}

TEST(Ring, AHostQuietCoversWhatLiesBeyondAnUnfilledSlot) {
  Cluster cluster(kKernelsOverTcp);
  Pe& pe = cluster[0];
  constexpr uint64_t kGap = ISOMEM_RING_SEGMENT_SLOTS + 7;
  ring_of(pe).tickets = kGap;  // A running kernel has taken these, and is slow to fill them.
  pe.put_word(pe.heap, 42, 1);

  std::jthread slow_kernel([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    ring_of(pe).tickets = 0;
    for (uint64_t slot = 0; slot < kGap; ++slot) pe.put_word(pe.heap + 8, slot, 1);
  });
  pe.proxy->execute({.kind = ISOMEM_REQUEST_QUIET, .pe = ISOMEM_ALL_PES});
  EXPECT_EQ(cluster[1].own_word(0), 42);
}

TEST(Ring, ABadRequestIsReportedAndFailsItsKernel) {
  Cluster cluster(kKernelsOnOneNode);
  const Error error = error_of([&] {
    cluster[0].atomic(kHeapBytes, {ISOMEM_ATOMIC_FETCH, 8}, 1, kBlocking);
  });
  EXPECT_NE(error.status(), ISOMEM_OK);
  EXPECT_TRUE(eventually([&] { return !cluster[0].failures().empty(); }));
  EXPECT_TRUE(mentions(cluster[0].failures(), "a kernel's request to PE 1 failed"));
  EXPECT_TRUE(mentions(cluster[0].failures(), "is not in symmetric memory"));
}

}  // namespace
}  // namespace isomem::proxy::test
