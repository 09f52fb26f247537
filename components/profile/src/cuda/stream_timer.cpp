// Times stream calls with a pair of CUDA events around each.
#include <algorithm>
#include <deque>
#include <mutex>

#include "cuda/side_stream.hpp"
#include "record/gpu.hpp"

namespace isomem::profile {

using support::CudaEvent;

struct StreamTimer::Timing {
  CudaEvent before;
  CudaEvent after;
  CUstream stream = nullptr;
  Destination destination{};
};

namespace {

class CudaStreamTimer final : public StreamTimer {
 public:
  explicit CudaStreamTimer(void* context) : context_(context), side_(context_) {
    const support::DriverScope scope(context_);
    const auto create_event = [&] { return support::create_event(context_, CU_EVENT_DEFAULT); };
    anchor_ = create_event();
    clock_event_ = create_event();
    for (Timing& timing : timings_) {
      timing = {create_event(), create_event()};
      idle_.push_back(&timing);
    }
    ISOMEM_CU(cuEventRecord, anchor_.get(), side_.get());
    side_.synchronize();
  }

  ClockOffset compare_with_host() override {
    const std::lock_guard lock(mutex_);
    const support::DriverScope scope(context_);
    return side_.compare_with_host(
        [&] { ISOMEM_CU(cuEventRecord, clock_event_.get(), side_.get()); },
        [&] { return time_of(clock_event_); });
  }

  bool is_capturing(void* stream) override {
    const support::DriverScope scope(context_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    ISOMEM_CU(cuStreamIsCapturing, static_cast<CUstream>(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  // cuEventRecord blocks while the stream's queue is full, so it is called without the lock.
  Timing* start(void* stream, Destination destination) override {
    constexpr size_t kPollsPerCall = 2;
    const support::DriverScope scope(context_);
    std::unique_lock lock(mutex_);
    poll_events(kPollsPerCall);
    if (idle_.empty()) return nullptr;
    Timing* timing = idle_.back();
    idle_.pop_back();
    lock.unlock();

    timing->stream = static_cast<CUstream>(stream);
    timing->destination = destination;
    if (ISOMEM_CU_TRY(cuEventRecord, timing->before.get(), timing->stream) == CUDA_SUCCESS)
      return timing;
    lock.lock();
    idle_.push_back(timing);
    return nullptr;
  }

  void stop(Timing* timing) override {
    const support::DriverScope scope(context_);
    ISOMEM_CU(cuEventRecord, timing->after.get(), timing->stream);
    const std::lock_guard lock(mutex_);
    queued_.push_back(timing);
  }

  size_t collect() override {
    const support::DriverScope scope(context_);
    const std::lock_guard lock(mutex_);
    poll_events(queued_.size());
    return queued_.size();
  }

 private:
  // More than the driver lets a program queue on a few streams.
  static constexpr size_t kMaxQueued = 4096;

  static int64_t nanoseconds_between(const CudaEvent& first, const CudaEvent& second) {
    float milliseconds = 0;
    ISOMEM_CU(cuEventElapsedTime, &milliseconds, first.get(), second.get());
    return static_cast<int64_t>(static_cast<double>(milliseconds) * 1e6);
  }

  // cuEventElapsedTime returns a float, which loses microseconds over long spans. So when the
  // anchor is old, `event` is swapped with it and becomes the new anchor.
  int64_t time_of(CudaEvent& event) {
    constexpr int64_t kLongestSpanNs = 500'000'000;
    const int64_t span = nanoseconds_between(anchor_, event);
    if (span < kLongestSpanNs) return anchor_ns_ + span;
    std::swap(anchor_, event);
    return anchor_ns_ += span;
  }

  // Polls round-robin, so that a long wait on one stream does not delay the results of the others.
  void poll_events(size_t count) {
    for (count = std::min(count, queued_.size()); count > 0; --count) {
      Timing* timing = queued_.front();
      queued_.pop_front();
      if (ISOMEM_CU_TRY(cuEventQuery, timing->after.get()) != CUDA_SUCCESS) {
        queued_.push_back(timing);
        continue;
      }
      idle_.push_back(timing);
      const int64_t duration = nanoseconds_between(timing->before, timing->after);
      const int64_t start = time_of(timing->before);
      report_gpu_times(timing->destination, start, start + duration);
    }
  }

  support::CudaContext context_;
  SideStream side_;
  std::mutex mutex_;
  CudaEvent anchor_;  // Times are measured from this event, which happened at `anchor_ns_`.
  int64_t anchor_ns_ = 0;
  CudaEvent clock_event_;
  std::vector<Timing> timings_{kMaxQueued};
  std::vector<Timing*> idle_;
  std::deque<Timing*> queued_;
};

}  // namespace

std::unique_ptr<StreamTimer> make_stream_timer(void* context) {
  return std::make_unique<CudaStreamTimer>(context);
}

}  // namespace isomem::profile
