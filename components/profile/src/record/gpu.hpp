// The profile's interface to the GPU: timing of stream calls, and the kernels' counters.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "journal/journal.hpp"

namespace isomem::profile {

// Measures when stream calls ran, with a pair of CUDA events around each. It is thread-safe.
class StreamTimer {
 public:
  struct Timing;
  // Where a call's start and end times go. They are on the clock of CUDA events.
  struct Destination {
    CallTotals* totals;
    Event* event;  // Null if the event was dropped.
  };

  virtual ~StreamTimer() = default;

  virtual ClockOffset compare_with_host() = 0;
  virtual bool is_capturing(void* stream) = 0;
  // Returns null if too many calls are in flight, or the stream belongs to another context.
  virtual Timing* start(void* stream, Destination destination) = 0;
  virtual void stop(Timing* timing) = 0;
  // Reports the times of all calls that have finished, and returns how many have not.
  virtual size_t collect() = 0;
};

// The GPU memory in which kernels count their traffic. It is not thread-safe.
class KernelCounters {
 public:
  virtual ~KernelCounters() = default;

  virtual isomem_traffic* traffic() = 0;
  virtual std::optional<ClockOffset> compare_with_host() = 0;

  // These throw after a timeout if the GPU does not respond.
  virtual isomem_traffic read_totals() = 0;
  virtual std::vector<isomem_peer_traffic> read_peers() = 0;
  virtual std::vector<isomem_arrival> read_arrivals(uint64_t first, uint64_t end) = 0;
};

// Both allocate everything at once, because a later allocation could wait for a spinning kernel.
std::unique_ptr<StreamTimer> make_stream_timer(void* context);
std::unique_ptr<KernelCounters> make_kernel_counters(void* context, int pes, uint64_t arrivals);

// A hash of the GPU's UUID, or zero without a context.
uint64_t identify_gpu(void* context);

// A StreamTimer calls this for each finished call. The recorder defines it.
void report_gpu_times(StreamTimer::Destination destination, int64_t start, int64_t end);

}  // namespace isomem::profile
