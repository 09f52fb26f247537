// Finds out what the GPU of a PE that is not waiting is doing. That calls CUDA, which may be stuck,
// so it runs in a thread of its own.
#pragma once

#include <isomem/component/runtime.h>

#include <functional>
#include <future>
#include <optional>

#include "clock.hpp"
#include "health/stalls/wait_status.hpp"

namespace isomem::runtime {

class GpuWorkProbe {
 public:
  // See isomem_runtime_on_status_query.
  using Look = std::function<isomem_gpu_work(bool job_is_ending)>;

  // A reply must reach the PE that asked before that one gives up.
  static constexpr std::chrono::milliseconds kTimeout{800};

  // Waits for a look that is under way. An empty function means that there is no GPU.
  void set(Look look);
  // Starts a look, unless one is under way.
  void start(bool job_is_ending, Clock::time_point now);
  // The status of a PE that is not waiting, or nothing as long as the look should be waited for.
  std::optional<WaitStatus> status(const char* last_call, Clock::time_point now) const;

 private:
  bool has_result() const;

  Look look_;
  std::shared_future<isomem_gpu_work> result_;
  Clock::time_point started_;
};

}  // namespace isomem::runtime
