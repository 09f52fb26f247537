// The driver calls that observe the default streams and run the marker.
#include "cuda/work_probe.hpp"

#include <thread>

#include "../kernels/arguments.hpp"

namespace isomem::sdk {
namespace {

bool is_busy(CUstream stream) {
  return ISOMEM_CU_TRY(cuStreamQuery, stream) == CUDA_ERROR_NOT_READY;
}

// Only this thread can begin a capture on its own per-thread stream, so the test has no race.
bool per_thread_stream_is_busy() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return ISOMEM_CU_TRY(cuStreamIsCapturing, CU_STREAM_PER_THREAD, &status) == CUDA_SUCCESS &&
         status == CU_STREAM_CAPTURE_STATUS_NONE && is_busy(CU_STREAM_PER_THREAD);
}

}  // namespace

CudaWorkProbe::CudaWorkProbe(const support::CudaContext& context, CUfunction wait_kernel)
    : marker_kernel_(wait_kernel),
      marker_stream_(support::create_stream(context)),
      after_legacy_work_(support::create_event(context, CU_EVENT_DISABLE_TIMING)) {
  CUstream stream = nullptr;
  ISOMEM_CU(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
  blocking_stream_ = {stream, marker_stream_.get_deleter()};
}

bool CudaWorkProbe::default_streams_are_busy() {
  ISOMEM_CU_TRY(cuEventRecord, after_legacy_work_.get(), blocking_stream_.get());
  return ISOMEM_CU_TRY(cuEventQuery, after_legacy_work_.get()) == CUDA_ERROR_NOT_READY ||
         per_thread_stream_is_busy();
}

void CudaWorkProbe::launch_marker() {
  WaitLaunch for_nothing{};
  void* arguments[] = {&for_nothing};
  ISOMEM_CU_TRY(cuLaunchKernel, marker_kernel_, 1, 1, 1, 1, 1, 1, 0, marker_stream_.get(),
                arguments, nullptr);
}

bool CudaWorkProbe::marker_has_run() { return !is_busy(marker_stream_.get()); }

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
