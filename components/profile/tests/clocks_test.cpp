// Measures clock offsets between threads that add a known skew to the time.
#include "journal/clocks.hpp"

#include <gtest/gtest.h>

#include <isomem/testing/thread_job.hpp>

namespace isomem::profile {
namespace {

thread_local int64_t skew = 0;

TEST(Clocks, TheTrueOffsetIsWithinTheErrorAndOneClockGetsOneAnswer) {
  constexpr int64_t kSkews[] = {0, 0, 7'000'000'000, 7'000'000'000, -123'456'789'000};
  ClockOffset samples[std::size(kSkews)];
  testing::ThreadJob(std::size(kSkews)).run([&](const isomem_job& job) {
    skew = kSkews[job.world->rank];
    samples[job.world->rank] =
        measure_offset_to_first(*job.world, skew, [] { return now_ns() + skew; });
  });
  for (size_t pe = 0; pe < std::size(kSkews); ++pe) {
    EXPECT_LE(std::abs(samples[pe].offset + kSkews[pe]), samples[pe].error + 1);
    EXPECT_LT(samples[pe].error, 100'000'000);
  }
  EXPECT_EQ(samples[1].offset, 0);
  EXPECT_EQ(samples[2].offset, samples[3].offset);
}

TEST(Clocks, DriftIsInterpolatedBetweenTwoSamples) {
  ClockMapping mapping{};
  mapping.add({1000, 50});
  EXPECT_EQ(mapping.convert(2000), 2050);
  mapping.add({3000, 70});
  EXPECT_EQ(mapping.convert(0), 50);
  EXPECT_EQ(mapping.convert(2000), 2060);
  EXPECT_EQ(mapping.convert(9000), 9070);
}

}  // namespace
}  // namespace isomem::profile
