// What the schedules cost on described clusters: hops, bytes on each link, and predicted time.
#include <gtest/gtest.h>

#include "cost_model.hpp"

namespace isomem::team::test {
namespace {

using core::Kind;

constexpr Kind kEveryKind[] = {Kind::kReduce,   Kind::kReduceScatter, Kind::kFcollect,
                               Kind::kAlltoall, Kind::kBroadcast,     Kind::kGather,
                               Kind::kScatter};

// A small call takes `hops`, and in a large one no member's link carries much more than it must.
void check_costs(const Cluster& cluster, int hops, size_t large_bytes) {
  for (const Kind kind : kEveryKind) {
    SCOPED_TRACE(static_cast<int>(kind));
    EXPECT_EQ(cluster.predict(kind, 4 << 10).hops, kind == Kind::kAlltoall ? 1 : hops);
    const Prediction large = cluster.predict(kind, large_bytes);
    // In a broadcast of several hops, a few nodes also pass on a run of the scattered parts.
    const double excess = kind == Kind::kBroadcast && hops > 1 ? 1.25 : 1.1;
    EXPECT_LE(large.nic_bytes, excess * cluster.least_nic_bytes(kind, large_bytes));
    // An alltoall's blocks cross NVLink to change rails. A broadcast passes whole through the links
    // of the root's node, whatever the NICs there do.
    const bool moves_all = kind == Kind::kAlltoall || kind == Kind::kBroadcast;
    EXPECT_LE(large.nvlink_bytes,
              1.1 * (moves_all ? large_bytes : cluster.least_nvlink_bytes(kind, large_bytes)));
  }
}

TEST(Costs, EightGpusWithoutPeerAccess) { check_costs({8, 1}, 1, 4 << 20); }
TEST(Costs, FiveNodesOfEight) { check_costs({5, 8}, 1, 10 << 20); }
TEST(Costs, FortyNodesOfTwo) { check_costs({40, 2}, 2, 5 << 20); }

TEST(Costs, TwoNodesOfEightComeCloseToTheBandwidthBound) {
  const Cluster cluster(2, 8);
  constexpr size_t kBytes = 64 << 20;
  for (const Kind kind : kEveryKind) {
    const double ratio = cluster.predict(kind, kBytes).time / cluster.bandwidth_bound(kind, kBytes);
    EXPECT_GE(ratio, 1);
    EXPECT_LE(ratio, 1.25) << static_cast<int>(kind);
  }
}

TEST(LargeCosts, FourteenRacksOf72) {
  const Cluster cluster(14, 72);
  check_costs(cluster, 1, 63 << 20);
  // The tables grow with the domain, not with the team: about 3.4 KiB for each of its members.
  EXPECT_LE(cluster.table_bytes(), 256U << 10);
}

TEST(LargeCosts, NodesOfEightTalkToFewPeers) {
  const Cluster cluster(128, 8);
  check_costs(cluster, 2, 64 << 20);
  EXPECT_LE(cluster.predict(Kind::kReduce, 64 << 20).network_peers, 42U);
  EXPECT_LE(cluster.predict(Kind::kGather, 64 << 20).time,
            1.3 * cluster.bandwidth_bound(Kind::kGather, 64 << 20));
}

}  // namespace
}  // namespace isomem::team::test
