// A CUDA context, and the scopes in which a thread calls the driver in it.
#pragma once

#include <isomem/support/cuda/device.hpp>
#include <isomem/support/cuda/driver.hpp>

namespace isomem::support {

// Refers to a context that someone else owns. cudaDeviceReset or the driver's exit handler may
// destroy it before finalize, and the driver crashes on the handles of a destroyed context. A new
// primary context reuses the old address, so only the context's id tells the two apart.
class CudaContext {
 public:
  CudaContext() = default;
  explicit CudaContext(void* handle);

  CudaDevice device() const { return device_; }

  // A context in which a kernel has trapped does not count as destroyed.
  bool is_destroyed() const {
    unsigned long long id = 0;
    const CUresult result = ISOMEM_CU_TRY(cuCtxGetId, handle_, &id);
    return result == CUDA_SUCCESS
               ? id != id_
               : result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
                     result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_DEINITIALIZED;
  }

  // Whether it is both alive and this thread's current context. It takes one driver call.
  bool is_current() const {
    unsigned long long id = 0;
    return ISOMEM_CU_TRY(cuCtxGetId, nullptr, &id) == CUDA_SUCCESS && id == id_;
  }

  // Throws if the context has been destroyed.
  CUcontext get() const {
    if (!is_destroyed()) return handle_;
    throw Error(ISOMEM_ERROR_GPU_NOT_SELECTED,
                "the CUDA context of init has been destroyed, by cudaDeviceReset or at exit");
  }
  CUcontext unchecked() const { return handle_; }

 private:
  CUcontext handle_ = nullptr;
  unsigned long long id_ = 0;
  CudaDevice device_;
};

// Makes a context current on this thread for a scope.
class ContextScope {
 public:
  // Throws if the context has been destroyed.
  explicit ContextScope(const CudaContext& context) {
    if (!thread_had_context() || !context.is_current()) make_current(context.get());
  }
  // Does not check that the context is alive.
  explicit ContextScope(void* handle) { make_current(static_cast<CUcontext>(handle)); }

  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {  // NOLINT(bugprone-exception-escape): the driver is loaded by now.
    if (!pushed_) return;
    CUcontext popped = nullptr;
    ISOMEM_CU_TRY(cuCtxPopCurrent, &popped);
    thread_had_context() = false;
  }

 private:
  // On a thread with no context the driver call in is_current() fails, and compute-sanitizer
  // reports that as an error. This hint keeps such threads from making the call.
  static bool& thread_had_context() {
    thread_local bool hint = false;
    return hint;
  }

  void make_current(CUcontext handle) {
    CUcontext current = nullptr;
    ISOMEM_CU(cuCtxGetCurrent, &current);
    pushed_ = current != handle;
    if (pushed_) ISOMEM_CU(cuCtxPushCurrent, handle);
    thread_had_context() = true;
  }

  bool pushed_ = false;
};

inline CudaContext::CudaContext(void* handle) : handle_(static_cast<CUcontext>(handle)) {
  ISOMEM_CU(cuCtxGetId, handle_, &id_);
  const ContextScope scope(handle);
  CUdevice device = 0;
  ISOMEM_CU(cuCtxGetDevice, &device);
  device_ = CudaDevice(device);
}

// Sets this thread's stream capture mode for a scope. The mode decides which graph captures forbid
// the thread to make calls that allocate or synchronize.
class CaptureMode {
 public:
  explicit CaptureMode(CUstreamCaptureMode mode) : previous_(mode) {
    ISOMEM_CU(cuThreadExchangeStreamCaptureMode, &previous_);
    changed_ = previous_ != mode;
  }
  CaptureMode(const CaptureMode&) = delete;
  CaptureMode& operator=(const CaptureMode&) = delete;
  ~CaptureMode() {  // NOLINT(bugprone-exception-escape): the driver is loaded by now.
    if (changed_) ISOMEM_CU_TRY(cuThreadExchangeStreamCaptureMode, &previous_);
  }

  CUstreamCaptureMode previous() const { return previous_; }

 private:
  CUstreamCaptureMode previous_;
  bool changed_ = false;
};

// A ContextScope in which allocating or synchronizing does not invalidate the program's graph
// captures. A launch or a query needs only the cheaper ContextScope.
class DriverScope {
 public:
  explicit DriverScope(const CudaContext& context) : context_(context) {}
  explicit DriverScope(void* handle) : context_(handle) {}

 private:
  ContextScope context_;
  CaptureMode relaxed_{CU_STREAM_CAPTURE_MODE_RELAXED};
};

// Whether a blocking stream of the current context is being captured. Asking the legacy stream
// leaves the capture valid, but tells nothing about non-blocking streams.
inline bool any_blocking_stream_is_capturing() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = ISOMEM_CU_TRY(cuStreamIsCapturing, CU_STREAM_LEGACY, &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE);
}

}  // namespace isomem::support
