// Whether this process uses CUDA. Unlike the rest of this folder, it also compiles without CUDA.
#pragma once

#include <isomem/support/error.hpp>
#ifdef ISOMEM_WITH_CUDA
#include <isomem/support/cuda/driver.hpp>
#endif

namespace isomem::support {

// Whether the calling thread has a current CUDA context. This never loads the driver: a process
// that has not loaded it can have no context.
inline bool has_current_context() {
#ifdef ISOMEM_WITH_CUDA
  CUcontext context = nullptr;
  return cuda_driver_is_loaded() && ISOMEM_CU_TRY(cuCtxGetCurrent, &context) == CUDA_SUCCESS &&
         context != nullptr;
#else
  return false;
#endif
}

[[noreturn]] inline void throw_built_without_cuda() {
  throw Error(ISOMEM_ERROR_NOT_SUPPORTED, "this build of Isomem has no CUDA support");
}

}  // namespace isomem::support
