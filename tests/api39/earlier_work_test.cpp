// Tests how host barriers wait for enqueued work, on a simulated GPU with a simulated clock.
#include "host/earlier_work.hpp"

#include <gtest/gtest.h>

namespace isomem::sdk {
namespace {

using namespace std::chrono_literals;
using enum MarkerPolicy;

constexpr Nanoseconds kNever = 1000h;
constexpr Nanoseconds kPollInterval = 1us;

class SimulatedGpu : public WorkProbe {
 public:
  bool default_streams_are_busy() override { return time < busy_until; }
  void launch_marker() override {
    EXPECT_TRUE(marker_has_run()) << "markers pile up";
    ++markers;
    marker_runs_at_ = time + marker_delay;
  }
  bool marker_has_run() override {
    if (time >= std::max(marker_runs_at_, full_until)) markers_run_ = markers;
    return markers_run_ == markers;
  }
  Nanoseconds now() override { return time; }
  void back_off(Nanoseconds waited) override { time += waited < 50ms ? kPollInterval : 1ms; }

  // Returns the simulated time that the wait took.
  Nanoseconds await(MarkerPolicy policy = kOnlyIfBusy, Nanoseconds limit = Nanoseconds::max()) {
    const Nanoseconds began = time;
    work_.await(policy, limit);
    return time - began;
  }

  Nanoseconds time{};
  Nanoseconds busy_until{};
  Nanoseconds full_until{};
  Nanoseconds marker_delay = 5us;

  int markers = 0;

 private:
  Nanoseconds marker_runs_at_{};
  int markers_run_ = 0;
  EarlierWork work_{*this};
};

TEST(EarlierWork, IdleStreamsCostNothing) {
  SimulatedGpu gpu;
  EXPECT_EQ(gpu.await(), 0ns);
  EXPECT_EQ(gpu.markers, 0);
}

TEST(EarlierWork, TheProgramsOwnStreamsTakeAMarker) {
  SimulatedGpu gpu;
  gpu.marker_delay = 300ms;  // Many PEs share the GPU without MPS.
  EXPECT_EQ(gpu.await(kAlways), 300ms);
  EXPECT_EQ(gpu.markers, 1);
}

// No time passes between the barriers, yet another thread may have enqueued a memset.
TEST(EarlierWork, ABarrierDirectlyAfterAnotherStillWaits) {
  SimulatedGpu gpu;
  EXPECT_EQ(gpu.await(kAlways), gpu.marker_delay);
  EXPECT_EQ(gpu.await(kAlways), gpu.marker_delay);
  gpu.busy_until = gpu.time + 15ms;
  EXPECT_EQ(gpu.await(kAlways), 15ms);
  EXPECT_EQ(gpu.markers, 3);  // One for each barrier, whether or not the streams are busy.
}

TEST(EarlierWork, LongMemsetsAreAwaitedEveryTime) {
  SimulatedGpu gpu;
  for (int round = 0; round < 10; ++round) {
    gpu.busy_until = gpu.time + 15ms;
    EXPECT_EQ(gpu.await(), 15ms);
  }
}

TEST(EarlierWork, TimeoutStartsWhenThePeHasHadItsTurn) {
  SimulatedGpu gpu;
  gpu.marker_delay = 30ms;
  gpu.busy_until = 45ms;
  EXPECT_EQ(gpu.await(), 45ms);
}

TEST(EarlierWork, ASpinningKernelCostsTheWholeTimeoutOnce) {
  SimulatedGpu gpu;
  gpu.busy_until = kNever;
  EXPECT_EQ(gpu.await(), gpu.marker_delay + EarlierWork::kMaxTimeout);
  for (int round = 0; round < 100; ++round) {
    EXPECT_EQ(gpu.await(), gpu.marker_delay + EarlierWork::kMinTimeout);
  }
  gpu.time += 16ms;
  EXPECT_LE(gpu.await(), gpu.marker_delay + 1ms + kPollInterval);
}

TEST(EarlierWork, AMemsetAfterASpinningKernelIsStillAwaited) {
  SimulatedGpu gpu;
  gpu.busy_until = kNever;
  gpu.await();
  // No call has seen the streams idle in between.
  gpu.marker_delay = 4ms;
  gpu.busy_until = gpu.time + 4ms;
  EXPECT_EQ(gpu.await(), 4ms);

  gpu.marker_delay = 5us;
  gpu.time += 1s;
  gpu.busy_until = gpu.time + 15ms;
  EXPECT_EQ(gpu.await(), 15ms);
}

TEST(EarlierWork, AKernelThatFillsTheGpuCostsTheMarkersLimitOnce) {
  SimulatedGpu gpu;
  gpu.full_until = kNever;
  EXPECT_EQ(gpu.await(kAlways), EarlierWork::kMarkerTimeout);
  EXPECT_EQ(gpu.await(kAlways), 0ns);
  EXPECT_EQ(gpu.markers, 1);

  // The old marker says nothing about work that came after it.
  gpu.full_until = gpu.time;
  EXPECT_EQ(gpu.await(kAlways), gpu.marker_delay);
  EXPECT_EQ(gpu.markers, 2);
}

TEST(EarlierWork, ACallersLimitHolds) {
  SimulatedGpu gpu;
  gpu.busy_until = kNever;
  EXPECT_EQ(gpu.await(kOnlyIfBusy, 1ms), 1ms);
  gpu.full_until = kNever;
  EXPECT_EQ(gpu.await(kOnlyIfBusy, 1ms), 1ms);
  for (int round = 0; round < 100; ++round) EXPECT_EQ(gpu.await(kOnlyIfBusy, 0ns), 0ns);
  EXPECT_EQ(gpu.markers, 2);
}

}  // namespace
}  // namespace isomem::sdk
