// What the backings that use CUDA have in common.
#pragma once

#include <isomem/abi/heap.h>

#include <isomem/support/cuda/context.hpp>

#include "units.hpp"

namespace isomem::heap {

inline char* host_pointer(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

// A heap's CUDA context and its device.
class Gpu {
 public:
  explicit Gpu(const isomem_heap_config& config) : context_(context_in(config)), kept_(context_) {
    const auto scope = enter();
    ISOMEM_CU(cuCtxGetDevice, &device_);
  }

  CUdevice device() const { return device_; }
  support::DriverScope enter() const { return support::DriverScope(context_); }

  bool has(CUdevice_attribute attribute) const {
    int value = 0;
    return ISOMEM_CU_TRY(cuDeviceGetAttribute, &value, attribute, device_) == CUDA_SUCCESS &&
           value != 0;
  }

  // Checks the result of an allocation, inside enter().
  static void check_allocation(CUresult result, const char* function, uint64_t bytes) {
    size_t free = 0;
    size_t total = 0;
    if (result == CUDA_ERROR_OUT_OF_MEMORY &&
        ISOMEM_CU_TRY(cuMemGetInfo, &free, &total) == CUDA_SUCCESS) {
      throw support::Error(
          ISOMEM_ERROR_OUT_OF_MEMORY,
          "the GPU has " + bytes_text(free) + " free, and cannot give " + bytes_text(bytes));
    }
    support::check_cuda(result, function);
  }

  // For destructors. VMM memory outlasts its context, so it is released in any case.
  template <class Body>
  void release(Body&& body) const noexcept {
    support::ignore_errors([&] {
      const auto scope = enter();
      body();
    });
  }

  // The same for what went with the context, whose address may be the program's by now.
  template <class Body>
  void release_unless_gone(Body&& body) const noexcept {
    release([&] {
      if (!kept_.is_gone()) body();
    });
  }

 private:
  static void* context_in(const isomem_heap_config& config) {
    if (config.cuda_context != nullptr) return config.cuda_context;
    throw support::Error(ISOMEM_ERROR_GPU_NOT_SELECTED, "a device heap needs a CUDA context");
  }

  void* context_;
  support::KeptContext kept_;
  CUdevice device_ = 0;
};

}  // namespace isomem::heap
