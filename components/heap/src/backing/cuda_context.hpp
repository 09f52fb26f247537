// The CUDA context in which a heap's backing works.
#pragma once

#include <isomem/abi/heap.h>

#include <isomem/support/cuda/context.hpp>

namespace isomem::heap {

using support::CudaContext;
using support::device_pointer;
using support::DriverScope;
using support::plain_pointer;

inline CudaContext context_of(const isomem_heap_config& config) {
  if (config.cuda_context != nullptr) return CudaContext(config.cuda_context);
  throw support::Error(ISOMEM_ERROR_GPU_NOT_SELECTED, "a device heap needs a CUDA context");
}

}  // namespace isomem::heap
