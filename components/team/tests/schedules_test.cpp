// The schedules' results and costs on described machines.
#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <random>

#include "schedule/algorithms.hpp"
#include "schedule/schedules.hpp"
#include "scratch_layout.hpp"
#include "simulation.hpp"

namespace isomem::team::test {
namespace {

using Domains = std::vector<int32_t>;
using Simulated = Simulation::Member;

enum class Result { kNone, kRoots, kSums, kOwnSum, kFirsts, kOwnOfEach, kFirstsAtRoot, kOwnOfRoot };

struct Algorithm {
  Schedule (*build)(const Shape&);
  Result result;
};

constexpr Algorithm kSync{staged_sync, Result::kNone};
constexpr Algorithm kStaged[] = {
    {staged_broadcast, Result::kRoots},     {staged_reduce, Result::kSums},
    {staged_fcollect, Result::kFirsts},     {staged_alltoall, Result::kOwnOfEach},
    {staged_gather, Result::kFirstsAtRoot}, {staged_scatter, Result::kOwnOfRoot}};
constexpr Algorithm kDirect[] = {
    {direct_broadcast, Result::kRoots},      {direct_reduce, Result::kSums},
    {direct_reducescatter, Result::kOwnSum}, {direct_fcollect, Result::kFirsts},
    {direct_alltoall, Result::kOwnOfEach},   {direct_gather, Result::kFirstsAtRoot},
    {direct_scatter, Result::kOwnOfRoot}};

uint64_t weight(uint64_t number) {
  return (number * number + 12345) * 0x9e3779b97f4a7c15 >> 20 | 1;
}

Simulation simulate(const Domains& domains, const Algorithm& algorithm, int32_t root) {
  Simulation simulation(domains, algorithm.build, root);
  const auto size = static_cast<int32_t>(domains.size());
  // Slice s of member m's source is weights[m] * (s + 1), so a sum is known without adding it up.
  std::vector<uint64_t> weights(size);
  uint64_t total = 0;
  for (int32_t rank = 0; rank < size; ++rank) {
    total += weights[rank] = weight(rank);
    auto& buffers = simulation.members[rank].buffers;
    buffers[ISOMEM_BUFFER_DEST].resize(size);
    buffers[ISOMEM_BUFFER_SOURCE].resize(size);
    uint64_t* const source = buffers[ISOMEM_BUFFER_SOURCE].data();
    for (int32_t slice = 0; slice < size; ++slice) source[slice] = weights[rank] * (slice + 1);
  }
  EXPECT_TRUE(simulation.run());

  for (int32_t rank = 0; rank < size; ++rank) {
    const Simulated& member = simulation.members[rank];
    std::vector<uint64_t> expected(size);
    const auto fill = [&](int32_t count, auto value) {
      for (int32_t slice = 0; slice < count; ++slice) expected[slice] = value(slice);
    };
    const int32_t parts = std::max(1, member.schedule.parts);
    switch (algorithm.result) {
      case Result::kNone: break;
      case Result::kRoots: fill(parts, [&](int s) { return weights[root] * (s + 1); }); break;
      case Result::kSums: fill(parts, [&](int s) { return total * (s + 1); }); break;
      case Result::kOwnSum: expected[0] = total * (rank + 1); break;
      case Result::kFirsts: expected = weights; break;
      case Result::kOwnOfEach: fill(size, [&](int s) { return weights[s] * (rank + 1); }); break;
      case Result::kFirstsAtRoot: expected = rank == root ? weights : expected; break;
      case Result::kOwnOfRoot: expected[0] = weights[root] * (rank + 1); break;
    }
    EXPECT_TRUE(member.buffers[ISOMEM_BUFFER_DEST] == expected)
        << "result " << static_cast<int>(algorithm.result) << " on rank " << rank;
    EXPECT_EQ(member.schedule.scratch_slices, simulation.members[0].schedule.scratch_slices);
  }
  return simulation;
}

TEST(Schedules, AreRightForRandomShapesAndRoots) {
  std::minstd_rand random(1);
  for (int turn = 0; turn < 60 && !HasFailure(); ++turn) {
    const size_t kinds = 1 + random() % 19;
    Domains domains(1 + random() % 40);
    for (size_t rank = 0; rank < domains.size(); ++rank) {
      domains[rank] = static_cast<int32_t>((turn % 2 == 0 ? random() : rank) % kinds);
    }
    SCOPED_TRACE(::testing::PrintToString(domains));
    simulate(domains, kSync, 0);
    for (const Algorithm& staged : kStaged) simulate(domains, staged, random() % domains.size());
    for (const Algorithm& direct : kDirect) simulate(domains, direct, random() % domains.size());
  }
}

void check_costs(int32_t count, int32_t each) {
  Domains domains(count * each);
  for (int32_t rank = 0; rank < count * each; ++rank) domains[rank] = rank / each;
  const int32_t root = count * each * 2 / 3;
  const int32_t log2 = std::bit_width(static_cast<uint32_t>(count - 1));
  const int32_t log4 = (log2 + 1) / 2;

  EXPECT_EQ(simulate(domains, kSync, 0).most(&Simulated::hops), log4);
  for (const Algorithm& staged : kStaged) {
    const Simulation result = simulate(domains, staged, root);
    EXPECT_EQ(result.most(&Simulated::hops),
              staged.build == staged_alltoall ? std::min(1, log2) : log4);
  }

  // Each member sends only its share of what its domain must, whatever the count of domains.
  const auto expect_direct = [&](int index, int64_t slices, int32_t hops) {
    const Simulation result = simulate(domains, kDirect[index], root);
    EXPECT_EQ(result.most(&Simulated::slices_sent), slices) << "algorithm " << index;
    EXPECT_LE(result.most(&Simulated::hops), hops) << "algorithm " << index;
    if (index > 3) return;
    EXPECT_LE(result.most([](const Simulated& a) { return std::ssize(a.network_peers); }),
              2 * log2 + (index == 0 ? 3 * log4 : 0));
  };
  expect_direct(0, count == 2 ? 2 : 2 * (count - 1), log4 + 2 * log2);
  expect_direct(1, 2 * (count - 1), 2 * log2);
  expect_direct(2, count - 1, log2);
  expect_direct(3, count - 1, log2 + 1);
  expect_direct(4, (count - 1) * each, 2 * log4);
  expect_direct(5, std::min(1, count - 1), 2 * log4);
  expect_direct(6, (count - 1) * each, 2 * log4);
}

TEST(Costs, EightGpusWithoutPeerAccess) { check_costs(8, 1); }
TEST(Costs, OneNodeOfEight) { check_costs(1, 8); }
TEST(Costs, EightNodesOfEight) { check_costs(8, 8); }
TEST(Costs, TwoRacksOf72) { check_costs(2, 72); }
TEST(LargeCosts, FourteenRacksOf72) { check_costs(14, 72); }

TEST(Costs, FourteenRacksNeedASmallTableAndFitTheirScratch) {
  for (const int32_t size : {14 * 72, 13 * 72 + 1}) {
    Domains domains(size);
    for (int32_t rank = 0; rank < size; ++rank) domains[rank] = rank / 72;
    for (const int32_t rank : {0, 500, size - 1}) {
      const uint64_t slot_bytes = ScratchLayout::slot_bytes_for(size, true);
      const std::vector<char> table = build_schedules({domains, rank}, slot_bytes);
      isomem_schedules header{};
      std::memcpy(&header, table.data(), sizeof header);
      EXPECT_LE(header.area_offset + 2 * header.area_bytes, slot_bytes);
      EXPECT_LE(header.sync.step_count, 8U);
      EXPECT_GE(header.plans[ISOMEM_PLAN_REDUCE].staged_bytes, 512U);
      EXPECT_GE(header.plans[ISOMEM_PLAN_ALLTOALL].staged.round_bytes, 16U);
      EXPECT_GE(header.plans[ISOMEM_PLAN_REDUCESCATTER].direct.round_bytes, 16U);
      EXPECT_LE(table.size(), size % 72 == 0 ? 40U << 10 : 256U << 10);
    }
  }
}

}  // namespace
}  // namespace isomem::team::test
