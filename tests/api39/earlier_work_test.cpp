// The rule by which host barriers wait for queued work, on a simulated GPU with a clock of its own.
#include "host/earlier_work.hpp"

#include <gtest/gtest.h>

namespace isomem::sdk {
namespace {

using namespace std::chrono_literals;

constexpr Nanoseconds kNever = 1000h;
constexpr Nanoseconds kTurn = 1us;

class SimulatedGpu : public WorkProbe {
 public:
  Streams default_streams() override {
    if (is_capturing) return Streams::kUnknown;
    return time < busy_until ? Streams::kBusy : Streams::kIdle;
  }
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
  void back_off(Nanoseconds waited) override { time += waited < 50ms ? kTurn : 1ms; }

  // How long it took.
  Nanoseconds await(bool on_all_streams = false, Nanoseconds limit = Nanoseconds::max()) {
    const Nanoseconds began = time;
    work_.await(on_all_streams, limit);
    return time - began;
  }

  Nanoseconds time{};
  Nanoseconds busy_until{};
  Nanoseconds full_until{};
  Nanoseconds marker_delay = 5us;
  bool is_capturing = false;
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

TEST(EarlierWork, StreamsThatCannotBeAskedTakeAMarker) {
  SimulatedGpu gpu;
  gpu.marker_delay = 300ms;  // Many PEs take turns.
  EXPECT_EQ(gpu.await(true), 300ms);
  gpu.is_capturing = true;
  gpu.busy_until = kNever;
  EXPECT_EQ(gpu.await(), 300ms);
  EXPECT_EQ(gpu.markers, 2);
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
  EXPECT_LE(gpu.await(), gpu.marker_delay + 1ms + kTurn);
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
  EXPECT_EQ(gpu.await(true), EarlierWork::kMarkerTimeout);
  EXPECT_EQ(gpu.await(true), 0ns);
  EXPECT_EQ(gpu.markers, 1);

  // The old marker says nothing about work that came after it.
  gpu.full_until = gpu.time;
  EXPECT_EQ(gpu.await(true), gpu.marker_delay);
  EXPECT_EQ(gpu.markers, 2);
}

TEST(EarlierWork, ACallersLimitHolds) {
  SimulatedGpu gpu;
  gpu.busy_until = kNever;
  EXPECT_EQ(gpu.await(false, 1ms), 1ms);
  gpu.full_until = kNever;
  EXPECT_EQ(gpu.await(false, 1ms), 1ms);
  for (int round = 0; round < 100; ++round) EXPECT_EQ(gpu.await(false, 0ns), 0ns);
  EXPECT_EQ(gpu.markers, 2);
}

}  // namespace
}  // namespace isomem::sdk
