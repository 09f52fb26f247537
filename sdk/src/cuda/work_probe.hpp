// The WorkProbe of a CUDA context.
//
// It never touches the legacy stream. A query of that stream invalidates any graph capture on a
// blocking stream, and an event on it makes the program's blocking streams wait for each other.
// Instead it records an event on the calling thread's per-thread default stream. That stream
// implicitly follows the legacy stream, so one query answers for both.
#pragma once

#include <isomem/support/cuda/resources.hpp>
#include <mutex>

#include "host/earlier_work.hpp"

namespace isomem::sdk {

// The caller must hold a DriverScope. Work that has failed counts as complete; the program gets
// the error from its own next CUDA call.
class CudaWorkProbe final : public WorkProbe {
 public:
  // `wait_kernel` is Kernel::kWait, which serves as the marker by waiting for nothing.
  CudaWorkProbe(const support::CudaContext& context, CUfunction wait_kernel);

  bool default_streams_are_busy() override;
  void launch_marker() override;
  bool marker_has_run() override;
  Nanoseconds now() override;
  void back_off(Nanoseconds waited) override;

 private:
  CUfunction marker_kernel_;
  support::CudaStream marker_stream_;
  std::mutex event_mutex_;
  support::CudaEvent event_;
};

}  // namespace isomem::sdk
