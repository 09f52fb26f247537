#include <deque>
#include <mutex>

#include "cuda_side_stream.hpp"
#include "gpu.hpp"

namespace isomem::profile {

struct StreamTimer::Timing {
  CUevent before = nullptr;
  CUevent after = nullptr;
  CUstream stream = nullptr;
  Listener listener{};
};

namespace {

class CudaStreamTimer final : public StreamTimer {
 public:
  explicit CudaStreamTimer(void* context) : context_(context) {}

  void open() {
    const support::DriverScope scope(context_);
    side_.open();
    for (CUevent* event : all_events()) ISOMEM_CU(cuEventCreate, event, CU_EVENT_DEFAULT);
    for (Timing& timing : timings_) idle_.push_back(&timing);
    ISOMEM_CU(cuEventRecord, anchor_, side_.get());
    side_.finish();
  }

  ~CudaStreamTimer() override {
    isomem_error ignored;  // The context may have been destroyed, and all of this with it.
    support::to_status(&ignored, [&] {
      const support::DriverScope scope(context_);
      for (CUevent* event : all_events()) {
        if (*event != nullptr) ISOMEM_CU_TRY(cuEventDestroy, *event);
      }
      side_.close();
    });
  }

  Fix compare_with_host() override {
    const std::lock_guard lock(mutex_);
    const support::DriverScope scope(context_);
    return side_.compare_with_host([&] { ISOMEM_CU(cuEventRecord, probe_, side_.get()); },
                                   [&] { return time_of(probe_); });
  }

  bool is_capturing(void* stream) override {
    const support::DriverScope scope(context_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    ISOMEM_CU(cuStreamIsCapturing, static_cast<CUstream>(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  // Recording an event waits while its stream is full, so that is done with no lock held.
  Timing* start(void* stream, Listener listener) override {
    constexpr size_t kLooksPerCall = 2;
    const support::DriverScope scope(context_);
    std::unique_lock lock(mutex_);
    look_at(kLooksPerCall);
    if (idle_.empty()) return nullptr;
    Timing* timing = idle_.back();
    idle_.pop_back();
    lock.unlock();

    timing->stream = static_cast<CUstream>(stream);
    timing->listener = listener;
    if (ISOMEM_CU_TRY(cuEventRecord, timing->before, timing->stream) == CUDA_SUCCESS) return timing;
    lock.lock();
    idle_.push_back(timing);
    return nullptr;
  }

  void stop(Timing* timing) override {
    const support::DriverScope scope(context_);
    ISOMEM_CU(cuEventRecord, timing->after, timing->stream);
    const std::lock_guard lock(mutex_);
    queued_.push_back(timing);
  }

  size_t collect() override {
    const support::DriverScope scope(context_);
    const std::lock_guard lock(mutex_);
    look_at(queued_.size());
    return queued_.size();
  }

 private:
  // More than the driver lets a program queue on a few streams.
  static constexpr size_t kMaxQueued = 4096;

  std::vector<CUevent*> all_events() {
    std::vector<CUevent*> events{&anchor_, &probe_};
    for (Timing& timing : timings_) events.insert(events.end(), {&timing.before, &timing.after});
    return events;
  }

  static int64_t nanoseconds_between(CUevent first, CUevent second) {
    float milliseconds = 0;
    ISOMEM_CU(cuEventElapsedTime, &milliseconds, first, second);
    return static_cast<int64_t>(static_cast<double>(milliseconds) * 1e6);
  }

  // A float loses microseconds over long spans, so a later event now and then becomes the anchor.
  int64_t time_of(CUevent& event) {
    constexpr int64_t kLongestSpanNs = 500'000'000;
    const int64_t span = nanoseconds_between(anchor_, event);
    if (span < kLongestSpanNs) return anchor_ns_ + span;
    std::swap(anchor_, event);
    return anchor_ns_ += span;
  }

  // In turn, so that one stream's long wait holds up no other's calls.
  void look_at(size_t count) {
    for (count = std::min(count, queued_.size()); count > 0; --count) {
      Timing* timing = queued_.front();
      queued_.pop_front();
      if (ISOMEM_CU_TRY(cuEventQuery, timing->after) != CUDA_SUCCESS) {
        queued_.push_back(timing);
        continue;
      }
      idle_.push_back(timing);
      const int64_t duration = nanoseconds_between(timing->before, timing->after);
      const int64_t start = time_of(timing->before);
      report_gpu_times(timing->listener, start, start + duration);
    }
  }

  support::KeptContext context_;
  SideStream side_;
  std::mutex mutex_;
  CUevent anchor_ = nullptr;
  int64_t anchor_ns_ = 0;
  CUevent probe_ = nullptr;
  std::vector<Timing> timings_{kMaxQueued};
  std::vector<Timing*> idle_;
  std::deque<Timing*> queued_;
};

}  // namespace

std::unique_ptr<StreamTimer> make_stream_timer(void* context) {
  auto timer = std::make_unique<CudaStreamTimer>(context);
  timer->open();
  return timer;
}

}  // namespace isomem::profile
