// Which collectives are refused, and which algorithm takes the others.
#include <gtest/gtest.h>

#include <isomem/core/collective/arguments.hpp>

#include "machine.hpp"

namespace isomem::core::tests {
namespace {

TEST(Arguments, AlgorithmsChangeAtTheirThresholds) {
  constexpr size_t kThreshold = 256;
  constexpr size_t kInbox = Machine::kInboxBytes / 2;
  const auto packs = [](uint32_t forced, size_t bytes, size_t element = 4,
                        Kind kind = Kind::kReduce) {
    return is_packed(Machine(2, forced).world(0), collective(kind, nullptr, nullptr, bytes),
                     kThreshold, element);
  };
  EXPECT_TRUE(packs(ISOMEM_ALGORITHM_AUTO, kThreshold));
  EXPECT_FALSE(packs(ISOMEM_ALGORITHM_AUTO, kThreshold + 1));
  EXPECT_TRUE(packs(ISOMEM_ALGORITHM_PACKED, kInbox));
  EXPECT_FALSE(packs(ISOMEM_ALGORITHM_PACKED, kInbox + 1));
  EXPECT_FALSE(packs(ISOMEM_ALGORITHM_DIRECT, 4));
  EXPECT_FALSE(packs(ISOMEM_ALGORITHM_SCHEDULED, 4));
  EXPECT_TRUE(packs(ISOMEM_ALGORITHM_PACKED, 48, 8));
  EXPECT_FALSE(packs(ISOMEM_ALGORITHM_PACKED, 48, 3));
  EXPECT_FALSE(packs(ISOMEM_ALGORITHM_PACKED, 48, 16));
  EXPECT_FALSE(packs(ISOMEM_ALGORITHM_PACKED, 4, 1, Kind::kStridedAlltoall));
}

// Kernels skip find_fault for any call that passes_quick_check accepts.
TEST(Arguments, TheQuickCheckPassesNoFault) {
  Machine machine(3);
  const Team team = machine.world(1);
  char* const middle = machine.state(1).heap_base + 256;
  int passed = 0;
  for (uint32_t index = 0; index < 8 * 5 * 3; ++index) {
    for (int distance = -26; distance <= 26; ++distance) {
      Collective c = collective(static_cast<Kind>(index % 8), middle + distance, middle,
                                index / 40 * 4, static_cast<int>(index / 8 % 5) - 1);
      c.strides = {0, 0, 4};
      if (!passes_quick_check(team, c)) continue;
      ++passed;
      EXPECT_NE(c.bytes, 0U);
      EXPECT_EQ(find_fault(machine.state(1), team, c).cause, 0U) << index << " " << distance;
    }
  }
  EXPECT_GT(passed, 1000);
}

TEST(Arguments, FaultsAreNamed) {
  Machine machine(3);
  const isomem_state& state = machine.state(1);
  char* const heap = state.heap_base;
  char* const end = heap + Machine::kHeapBytes;
  char outside[48];
  const struct {
    Collective c;
    uint32_t cause;
  } cases[] = {
      {collective(Kind::kBroadcast, heap, heap, 16, 2), 0},
      {collective(Kind::kBroadcast, heap, heap, 16, 3), ISOMEM_CAUSE_BAD_ROOT},
      {collective(Kind::kGather, heap, heap, 0, -1), ISOMEM_CAUSE_BAD_ROOT},
      {collective(Kind::kReduce, nullptr, nullptr, 0), 0},
      {collective(Kind::kReduce, heap + 16, heap, 16), 0},
      {collective(Kind::kReduce, heap + 15, heap, 16), ISOMEM_CAUSE_OVERLAP},
      {collective(Kind::kReduce, heap, heap + 15, 16), ISOMEM_CAUSE_OVERLAP},
      {collective(Kind::kBroadcast, heap + 1, heap, 16, 0), ISOMEM_CAUSE_OVERLAP},
      {collective(Kind::kFcollect, heap, heap + 16, 16), 0},
      {collective(Kind::kFcollect, heap, heap + 32, 16), ISOMEM_CAUSE_OVERLAP},
      {collective(Kind::kReduceScatter, heap + 16, heap, 16), 0},
      {collective(Kind::kReduceScatter, heap + 32, heap, 16), ISOMEM_CAUSE_OVERLAP},
      {collective(Kind::kAlltoall, heap + 16, heap, 16), ISOMEM_CAUSE_OVERLAP},
      {collective(Kind::kFcollect, end - 48, outside, 16), 0},
      {collective(Kind::kFcollect, end - 47, outside, 16), ISOMEM_CAUSE_NOT_SYMMETRIC},
      {collective(Kind::kReduce, heap, outside, 16), ISOMEM_CAUSE_NOT_SYMMETRIC},
      {collective(Kind::kReduceScatter, outside, heap, 16), 0},
      {collective(Kind::kGather, nullptr, outside, 16, 0), 0},
      {collective(Kind::kGather, outside, heap, 16, 1), ISOMEM_CAUSE_NOT_SYMMETRIC},
      {collective(Kind::kScatter, outside, nullptr, 16, 0), 0},
      {collective(Kind::kScatter, heap, outside, 16, 1), ISOMEM_CAUSE_NOT_SYMMETRIC},
      {strided_alltoall(heap, heap + 4, 2, 2, 16, 4), 0},
      {strided_alltoall(heap, heap + 8, 2, 2, 16, 4), ISOMEM_CAUSE_OVERLAP},
      {strided_alltoall(heap, heap + 512, 0, 1, 16, 4), ISOMEM_CAUSE_BAD_STRIDE},
  };
  for (const auto& row : cases) {
    EXPECT_EQ(find_fault(state, machine.world(1), row.c).cause, row.cause)
        << "case " << &row - cases;
  }
  for (const int handle : {-1, 1}) {
    EXPECT_EQ(find_fault(state, find_team(state, handle), cases[0].c).cause, ISOMEM_CAUSE_BAD_TEAM);
  }
}

}  // namespace
}  // namespace isomem::core::tests
