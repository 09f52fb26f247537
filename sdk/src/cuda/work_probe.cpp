#include "cuda/work_probe.hpp"

#include <thread>

#include "../kernels/arguments.hpp"

namespace isomem::sdk {
namespace {

bool is_busy(CUstream stream) {
  return ISOMEM_CU_TRY(cuStreamQuery, stream) == CUDA_ERROR_NOT_READY;
}

// Whether any blocking stream is being captured.
bool is_in_capture() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = ISOMEM_CU_TRY(cuStreamIsCapturing, CU_STREAM_LEGACY, &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE);
}

}  // namespace

// A query would spoil a capture, and another thread could begin one just after the look for it. So
// a program that is once found to capture beside its barriers is never asked again.
WorkProbe::Streams CudaWorkProbe::default_streams() {
  if (has_met_capture_ || is_in_capture()) {
    has_met_capture_ = true;
    return Streams::kUnknown;
  }
  return is_busy(CU_STREAM_LEGACY) ? Streams::kBusy : Streams::kIdle;
}

void CudaWorkProbe::launch_marker() {
  WaitLaunch for_nothing{};
  void* arguments[] = {&for_nothing};
  ISOMEM_CU_TRY(cuLaunchKernel, kernel_, 1, 1, 1, 1, 1, 1, 0, stream_.get(), arguments, nullptr);
}

bool CudaWorkProbe::marker_has_run() { return !is_busy(stream_.get()); }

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
