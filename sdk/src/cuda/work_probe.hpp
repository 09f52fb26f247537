// Looks at a CUDA context's queued work. It puts nothing on the program's streams: even an event on
// the legacy stream would make its blocking streams wait for each other.
#pragma once

#include <atomic>
#include <isomem/support/cuda/resources.hpp>

#include "host/earlier_work.hpp"

namespace isomem::sdk {

// The caller holds a DriverScope. Work that has failed counts as done, and the program finds the
// error in its own next CUDA call.
class CudaWorkProbe final : public WorkProbe {
 public:
  // `wait_kernel` is Kernel::kWait.
  CudaWorkProbe(const support::CudaContext& context, CUfunction wait_kernel)
      : kernel_(wait_kernel), stream_(support::create_stream(context)) {}

  Streams default_streams() override;
  void launch_marker() override;
  bool marker_has_run() override;
  Nanoseconds now() override;
  void back_off(Nanoseconds waited) override;

 private:
  CUfunction kernel_;
  support::CudaStream stream_;
  std::atomic<bool> has_met_capture_{false};
};

}  // namespace isomem::sdk
