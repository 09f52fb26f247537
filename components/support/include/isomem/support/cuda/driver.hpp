// The CUDA driver, loaded on first use so that nothing links to it. Needs ISOMEM_WITH_CUDA.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <isomem/support/error.hpp>
#include <string>

#define ISOMEM_CU_NAME(function) #function

// Calls a driver function and gives its CUresult. cuda.h's macros pick the version.
#define ISOMEM_CU_TRY(function, ...)                                                 \
  ([] {                                                                              \
    static auto* const entry =                                                       \
        ::isomem::support::cuda_entry<decltype(function)>(ISOMEM_CU_NAME(function)); \
    return entry;                                                                    \
  }()(__VA_ARGS__))

// The same, but throws if it fails.
#define ISOMEM_CU(function, ...) \
  ::isomem::support::check_cuda(ISOMEM_CU_TRY(function, __VA_ARGS__), #function)

namespace isomem::support {

inline constexpr const char* kCudaDriver = "libcuda.so.1";

// CU_MEM_HANDLE_TYPE_FABRIC, which toolkits before 12.3 lack.
inline constexpr auto kFabricHandle = static_cast<CUmemAllocationHandleType>(8);

// Whether the process has loaded the driver by itself. If not, it has no context.
inline bool cuda_driver_is_loaded() {
  void* library = dlopen(kCudaDriver, RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

template <class Function>
Function* cuda_entry(const char* name) {
  void* library = dlopen(kCudaDriver, RTLD_LAZY | RTLD_NODELETE);
  if (library == nullptr) {
    throw Error(ISOMEM_ERROR_NOT_SUPPORTED, std::string("no CUDA driver: ") + dlerror());
  }
  void* entry = dlsym(library, name);
  if (entry == nullptr) {
    throw Error(ISOMEM_ERROR_NOT_SUPPORTED, std::string("the CUDA driver is too old for ") + name);
  }
  return reinterpret_cast<Function*>(entry);
}

[[noreturn]] inline void throw_cuda_error(CUresult result, const char* function) {
  const char* name = nullptr;
  const char* text = nullptr;
  ISOMEM_CU_TRY(cuGetErrorName, result, &name);
  ISOMEM_CU_TRY(cuGetErrorString, result, &text);
  const std::string cause = name != nullptr && text != nullptr
                                ? std::string(text) + " (" + name + ")"
                                : "error " + std::to_string(result);
  throw Error(
      result == CUDA_ERROR_OUT_OF_MEMORY ? ISOMEM_ERROR_OUT_OF_MEMORY : ISOMEM_ERROR_INTERNAL,
      std::string(function) + ": " + cause);
}

inline void check_cuda(CUresult result, const char* function) {
  if (result != CUDA_SUCCESS) throw_cuda_error(result, function);
}

// Loads an image of Isomem's own into the current context.
inline CUmodule load_kernels(const char* image) {
  CUmodule module = nullptr;
  const CUresult loaded = ISOMEM_CU_TRY(cuModuleLoadData, &module, image);
  if (loaded == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    throw Error(ISOMEM_ERROR_NOT_SUPPORTED,
                "this Isomem has no kernels for the GPU; rebuild it with the GPU's architecture in "
                "ISOMEM_CUDA_ARCHITECTURES");
  }
  check_cuda(loaded, "cuModuleLoadData");
  return module;
}

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

// Makes a context current on this thread for a scope.
class ContextScope {
 public:
  explicit ContextScope(void* context) {
    CUcontext current = nullptr;
    ISOMEM_CU(cuCtxGetCurrent, &current);
    pushed_ = current != context;
    if (pushed_) ISOMEM_CU(cuCtxPushCurrent, static_cast<CUcontext>(context));
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {  // NOLINT(bugprone-exception-escape): the driver has been found by now.
    CUcontext popped = nullptr;
    if (pushed_) ISOMEM_CU_TRY(cuCtxPopCurrent, &popped);
  }

 private:
  bool pushed_ = false;
};

// Says for a scope which graph captures bar this thread from calls that allocate or wait.
class CaptureMode {
 public:
  explicit CaptureMode(CUstreamCaptureMode mode) : other_(mode) {
    ISOMEM_CU(cuThreadExchangeStreamCaptureMode, &other_);
  }
  CaptureMode(const CaptureMode&) = delete;
  CaptureMode& operator=(const CaptureMode&) = delete;
  ~CaptureMode() {  // NOLINT(bugprone-exception-escape): the driver has been found by now.
    ISOMEM_CU_TRY(cuThreadExchangeStreamCaptureMode, &other_);
  }

  CUstreamCaptureMode previous() const { return other_; }

 private:
  CUstreamCaptureMode other_;
};

// Lets this thread call the driver in a context, with no harm to graph captures that are under way.
class DriverScope {
 public:
  explicit DriverScope(void* context) : context_(context) {}

 private:
  ContextScope context_;
  CaptureMode relaxed_{CU_STREAM_CAPTURE_MODE_RELAXED};
};

}  // namespace isomem::support
