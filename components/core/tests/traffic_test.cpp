// What a profiled state counts.
#include <gtest/gtest.h>

#include <isomem/core/collective/collective.hpp>
#include <isomem/core/rma/atomic.hpp>
#include <isomem/core/rma/rma.hpp>

#include "machine.hpp"

namespace isomem::core::tests {
namespace {

struct ProfiledPair {
  static constexpr size_t kArrivals = 2;
  Machine machine{2, ISOMEM_ALGORITHM_AUTO, false};
  isomem_peer_traffic peers[2]{};
  isomem_arrival arrivals[kArrivals + 1]{};
  isomem_traffic traffic{peers, arrivals, kArrivals};

  ProfiledPair() {
    machine.state(0).traffic = &traffic;
    machine.state(0).flags |= ISOMEM_STATE_PROFILE;
  }
  std::pair<uint64_t, uint64_t> counted(int kind, uint32_t size) const {
    return {peers[1].tallies[kind][size].calls, peers[1].tallies[kind][size].bytes};
  }
};

TEST(Traffic, ASizeClassEndsAtAPowerOfTwo) {
  EXPECT_EQ(size_class(0), 0U);
  for (uint32_t power = 0; power < 48; ++power) {
    EXPECT_EQ(size_class(uint64_t{1} << power), std::min(power, 31U));
    EXPECT_EQ(size_class((uint64_t{1} << power) + 1), std::min(power + 1, 31U));
  }
}

TEST(ThreadsTraffic, EachThreadsAtomicCounts) {
  ProfiledPair pair;
  pair.machine.run(3, 1, [](const Lane& lane) {
    atomic<ISOMEM_ATOMIC_ADD, false>(lane.call, lane.heap(), uint32_t{1}, uint32_t{0}, 1);
  });
  EXPECT_EQ(pair.counted(ISOMEM_TRAFFIC_ATOMIC, 2), std::pair(3UL, 12UL));
}

TEST(ThreadsTraffic, AGroupsTransferCountsOnceWithItsPayload) {
  ProfiledPair pair;
  pair.machine.run(3, 1, [](const Lane& lane) {
    if (lane.pe != 0) return;
    put_with_signal(lane.call, lane.block, {lane.heap(64), lane.heap(64), 4096, 1, true, true},
                    {lane.heap<uint64_t>(), 1, kSignalAdd});
    transfer(lane.call, lane.block, Transfer{lane.heap(68), lane.heap(64), 5008, 1, false, true});
    transfer(lane.call, lane.block,
             StridedTransfer{{lane.heap(64), lane.heap(64), 8, 1, true, true}, 10, 1, 4});
    if (lane.block.rank() == 0) get_value<uint16_t>(lane.call, lane.heap(16), 1);
  });
  EXPECT_EQ(pair.counted(ISOMEM_TRAFFIC_PUT, 12), std::pair(1UL, 4096UL));
  EXPECT_EQ(pair.counted(ISOMEM_TRAFFIC_SIGNAL, 3), std::pair(0UL, 0UL));
  EXPECT_EQ(pair.counted(ISOMEM_TRAFFIC_GET, 13), std::pair(1UL, 5008UL));
  EXPECT_EQ(pair.counted(ISOMEM_TRAFFIC_PUT, 5), std::pair(1UL, 32UL));
  EXPECT_EQ(pair.counted(ISOMEM_TRAFFIC_GET, 1), std::pair(1UL, 2UL));
  EXPECT_EQ(pair.traffic.misaligned.bytes, 5008U);
}

TEST(ThreadsTraffic, AGroupArrivesOnceAndAFullLogOnlyCounts) {
  ProfiledPair pair;
  pair.machine.run(3, 1, [](const Lane& lane) {
    synchronize(lane.call, lane.block, lane.world(), true);
    run_collective(lane.call, lane.block, lane.world(),
                   collective(Kind::kBroadcast, lane.heap(), lane.heap(64), 24, 1), NoReducer{});
    synchronize(lane.call, lane.block, lane.world(), false);
  });
  EXPECT_EQ(pair.traffic.arrival_count, 3U);
  EXPECT_EQ(pair.arrivals[0].shape, 0U);
  EXPECT_GE(pair.arrivals[1].ns, pair.arrivals[0].ns);
  EXPECT_EQ(ISOMEM_SHAPE_ROOT(pair.arrivals[1].shape), 1);
  EXPECT_EQ(pair.arrivals[1].bytes, 24U);
  EXPECT_EQ(pair.arrivals[2].ns, 0U);
}

}  // namespace
}  // namespace isomem::core::tests
