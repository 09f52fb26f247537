// What lets the library outlast the program's CUDA context, which cudaDeviceReset or the driver's
// exit handler may destroy before finalize. Needs ISOMEM_WITH_CUDA.
#pragma once

#include <sys/mman.h>

#include <isomem/support/cuda/driver.hpp>
#include <memory>

namespace isomem::support {

// A context in which the holder keeps streams, modules or memory. The driver would crash on their
// handles once it is gone, and a primary context comes back at the same address.
class KeptContext {
 public:
  KeptContext() = default;
  explicit KeptContext(void* context) : context_(static_cast<CUcontext>(context)) {
    ISOMEM_CU(cuCtxGetId, context_, &id_);
  }

  // One that has only trapped is not.
  bool is_gone() const {
    unsigned long long id = 0;
    const CUresult result = ISOMEM_CU_TRY(cuCtxGetId, context_, &id);
    return result == CUDA_SUCCESS
               ? id != id_
               : result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
                     result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_DEINITIALIZED;
  }

  // For a ContextScope or DriverScope, which therefore throws if it is gone.
  operator void*() const { return get(); }

  CUcontext get() const {
    if (!is_gone()) return context_;
    throw Error(ISOMEM_ERROR_GPU_NOT_SELECTED,
                "the CUDA context of init has been destroyed, by cudaDeviceReset or at exit");
  }

 private:
  CUcontext context_ = nullptr;
  unsigned long long id_ = 0;
};

// Zeroed memory at one address for the CPU and the GPU. Unlike cuMemHostAlloc's it stays mapped
// when the context goes, so the library's threads may poll it.
inline std::shared_ptr<void> allocate_lasting_pinned(const KeptContext& context, size_t bytes) {
  const DriverScope scope(context);
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw system_error("mmap of memory to pin");
  const std::shared_ptr<void> mapping(pages, [bytes](void* done) { munmap(done, bytes); });
  ISOMEM_CU(cuMemHostRegister, pages, bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
  std::shared_ptr<void> pinned(pages, [context, mapping](void* done) {
    ignore_errors([&] {
      const DriverScope again(context);
      ISOMEM_CU_TRY(cuMemHostUnregister, done);
    });
  });
  CUdeviceptr seen = 0;
  ISOMEM_CU(cuMemHostGetDevicePointer, &seen, pages, 0);
  if (seen == device_pointer(pages)) return pinned;
  throw Error(ISOMEM_ERROR_NOT_SUPPORTED, "the GPU cannot use host memory at the CPU's address");
}

}  // namespace isomem::support
