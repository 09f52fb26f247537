// How a call that meets other PEs first waits for what the program has queued on its GPU.
//
// Programs clear a signal with cudaMemset, which is asynchronous, and count on the next allocation
// or barrier to keep a peer's signal behind it. But what is queued may also be a kernel that spins
// until after that barrier, and CUDA does not tell the two apart. So every wait here is bounded.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

namespace isomem::sdk {

using Nanoseconds = std::chrono::nanoseconds;

// What can be learnt about the GPU's work without holding any of it up. Nothing here may throw.
class WorkProbe {
 public:
  enum class Streams { kIdle, kBusy, kUnknown };

  virtual ~WorkProbe() = default;
  // The legacy stream, which answers for every blocking stream and for the threads' own.
  virtual Streams default_streams() = 0;
  // A marker is an empty kernel on a stream of its own. Once it has run, the GPU has got to all
  // that was ready before it, on any stream.
  virtual void launch_marker() = 0;
  virtual bool marker_has_run() = 0;

  virtual Nanoseconds now() = 0;
  virtual void back_off(Nanoseconds waited) = 0;
};

// Any number of threads may wait at once.
class EarlierWork {
 public:
  // A marker that takes longer is behind a kernel that fills the GPU.
  static constexpr Nanoseconds kMarkerTimeout = std::chrono::seconds(1);
  // For busy default streams, after the marker. The most is enough to clear tens of gigabytes.
  static constexpr Nanoseconds kMaxTimeout = std::chrono::milliseconds(20);
  static constexpr Nanoseconds kMinTimeout = std::chrono::microseconds(20);
  // Patience that has run out comes back this much slower than time passes, so that barriers beside
  // a running kernel lose little to it.
  static constexpr int kRecoveryRatio = 16;

  explicit EarlierWork(WorkProbe& probe) : probe_(probe) {}

  // Without `on_all_streams`, idle default streams end it at once. It takes no more than `limit`.
  void await(bool on_all_streams, Nanoseconds limit);

 private:
  // Launches it unless the one before has yet to run, and gives its number.
  uint64_t request_marker();
  void await_marker(uint64_t marker, Nanoseconds began, Nanoseconds limit);
  bool is_past_marker(uint64_t marker);
  void await_default_streams(Nanoseconds limit);

  WorkProbe& probe_;
  std::atomic<Nanoseconds> last_timeout_{-kRecoveryRatio * kMaxTimeout};

  std::mutex mutex_;
  uint64_t markers_launched_ = 0;  // At most one has not run.
  uint64_t markers_run_ = 0;
  Nanoseconds last_launch_{};
};

}  // namespace isomem::sdk
