// Tests the logic of block regions and counted signals on the CPU, with the code that kernels run.
#include <gtest/gtest.h>

#include <cstring>
#include <isomem/api/hints.hpp>
#include <isomem/core/rma/counted.hpp>

namespace isomem {
namespace {

TEST(Regions, WhatSharedMemoryHoldsAtFirstIsNoRegion) {
  for (const int fill : {0, 1, 0xff}) {
    api::RegionRecord record;
    std::memset(&record, fill, sizeof record);
    const api::Region region{record, {0x7000, 0, 0}};
    EXPECT_FALSE(region.has(0));
    EXPECT_FALSE(region.is_named_by(region.handle()));
    region.start(NVSHMEMX_REGION_HINT_NONE);
    EXPECT_TRUE(region.has(0));
    EXPECT_FALSE(region.has(NVSHMEMX_REGION_HINT_BATCH_RMA));
    EXPECT_NE(region.handle(), 0U);
  }
}

TEST(Regions, OneLeftOpenIsNotThatOfALaterBlock) {
  for (const api::RegionOwner later : {api::RegionOwner{9, 2, 3}, {1, 9, 3}, {1, 2, 9}}) {
    api::RegionRecord record{};
    const api::Region first{record, {1, 2, 3}};
    first.start(NVSHMEMX_REGION_HINT_BATCH_RMA);
    const api::Region second{record, later};
    EXPECT_FALSE(second.is_open());
    EXPECT_FALSE(second.is_named_by(first.handle()));
  }
}

TEST(CountedPuts, AreRefusedByEachRule) {
  alignas(256) static char memory[2048];
  char* const heap = memory + 256;
  const isomem_state state{.n_pes = 2, .heap_base = heap, .heap_span = 1024};
  const auto cause = [&](char* dest, char* source, size_t bytes, char* counter, int pe = 1) {
    const core::CountedPut put{dest, source, bytes, reinterpret_cast<uint64_t*>(counter), pe};
    return core::find_fault(state, put).cause;
  };
  char* const counter = heap + 256;
  EXPECT_EQ(cause(heap, memory, 256, counter), 0U);
  EXPECT_EQ(cause(counter + 16, memory + 16, 752, counter), 0U);
  EXPECT_EQ(cause(counter, memory, 0, counter), 0U);
  EXPECT_EQ(cause(heap, memory, 16, counter, 2), ISOMEM_CAUSE_BAD_PE);
  EXPECT_EQ(cause(heap, memory, 16, counter, -1), ISOMEM_CAUSE_BAD_PE);
  EXPECT_EQ(cause(memory, memory, 16, counter), ISOMEM_CAUSE_NOT_SYMMETRIC);
  EXPECT_EQ(cause(counter + 16, memory, 768, counter), ISOMEM_CAUSE_NOT_SYMMETRIC);
  for (char* outside : {memory, heap + 1024, static_cast<char*>(nullptr)}) {
    EXPECT_EQ(cause(heap, memory, 16, outside), ISOMEM_CAUSE_NOT_SYMMETRIC);
  }
  EXPECT_EQ(cause(heap + 8, memory, 16, counter), ISOMEM_CAUSE_MISALIGNED);
  EXPECT_EQ(cause(heap, memory + 8, 16, counter), ISOMEM_CAUSE_MISALIGNED);
  EXPECT_EQ(cause(heap, memory, 16, counter + 128), ISOMEM_CAUSE_MISALIGNED);
  EXPECT_EQ(cause(heap, memory, 24, counter), ISOMEM_CAUSE_BAD_COUNTED_PUT);
  EXPECT_EQ(cause(heap, memory, 272, counter), ISOMEM_CAUSE_BAD_COUNTED_PUT);
  EXPECT_EQ(cause(counter, memory, 16, counter), ISOMEM_CAUSE_BAD_COUNTED_PUT);
}

TEST(CountedWaits, CompareModulo2To64) {
  // Each poll of the wait delivers 16 more bytes.
  uint64_t counter = 0;
  isomem_host_hooks hooks{.context = &counter, .spins_before_yield = 1000};
  hooks.progress = [](void* count) { *static_cast<uint64_t*>(count) += 16; };
  const isomem_state state{.host = &hooks};
  const auto ends_at = [&](uint64_t start, uint64_t expected) {
    counter = start;
    core::wait_for_count({state, "test"}, &counter, expected);
    return counter;
  };
  constexpr uint64_t kNearTheTop = ~uint64_t{31};
  EXPECT_EQ(ends_at(0, 64), 64U);
  EXPECT_EQ(ends_at(80, 64), 80U);
  EXPECT_EQ(ends_at(kNearTheTop, 32), 32U);
  EXPECT_EQ(ends_at(16, kNearTheTop), 16U);
}

}  // namespace
}  // namespace isomem
