// The driver calls that observe the default streams and run the marker.
#include "cuda/work_probe.hpp"

#include <thread>

#include "../kernels/arguments.hpp"

namespace isomem::sdk {

CudaWorkProbe::CudaWorkProbe(const support::CudaContext& context, CUfunction wait_kernel)
    : marker_kernel_(wait_kernel),
      marker_stream_(support::create_stream(context)),
      event_(support::create_event(context, CU_EVENT_DISABLE_TIMING)) {}

bool CudaWorkProbe::default_streams_are_busy() {
  // Only this thread can begin a capture on its per-thread stream, so this test has no race.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  ISOMEM_CU_TRY(cuStreamIsCapturing, CU_STREAM_PER_THREAD, &status);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) return false;
  const std::lock_guard lock(event_mutex_);
  return ISOMEM_CU_TRY(cuEventRecord, event_.get(), CU_STREAM_PER_THREAD) == CUDA_SUCCESS &&
         ISOMEM_CU_TRY(cuEventQuery, event_.get()) == CUDA_ERROR_NOT_READY;
}

void CudaWorkProbe::launch_marker() {
  WaitLaunch for_nothing{};
  void* arguments[] = {&for_nothing};
  ISOMEM_CU_TRY(cuLaunchKernel, marker_kernel_, 1, 1, 1, 1, 1, 1, 0, marker_stream_.get(),
                arguments, nullptr);
}

bool CudaWorkProbe::marker_has_run() {
  return ISOMEM_CU_TRY(cuStreamQuery, marker_stream_.get()) != CUDA_ERROR_NOT_READY;
}

Nanoseconds CudaWorkProbe::now() { return std::chrono::steady_clock::now().time_since_epoch(); }

void CudaWorkProbe::back_off(Nanoseconds waited) {
  using namespace std::chrono_literals;
  if (waited > 2ms) {
    std::this_thread::sleep_for(100us);
  } else if (waited > 50us) {
    std::this_thread::yield();
  }
}

}  // namespace isomem::sdk
