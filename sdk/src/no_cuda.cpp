// Replaces the folder cuda/ in a build without the CUDA Toolkit.
#include <isomem/support/cuda/availability.hpp>
#include <isomem/support/fail.hpp>

#include "gpu_backend.hpp"

namespace isomem::sdk {

using support::throw_built_without_cuda;

std::unique_ptr<GpuBackend> open_gpu(isomem_runtime*) { throw_built_without_cuda(); }
void select_device(int ordinal) {
  support::fail(ISOMEM_ERROR_GPU_NOT_SELECTED,
                "cuda_device_id is {}, but this Isomem was built without CUDA", ordinal);
}
void wait_for_stream_if_any(Stream stream) {
  if (stream != nullptr) throw_built_without_cuda();
}
void* root_of_module(CUmod_st*) { throw_built_without_cuda(); }
void* root_of_library(CUlib_st*) { throw_built_without_cuda(); }

}  // namespace isomem::sdk
