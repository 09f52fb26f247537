// A build without the CUDA Toolkit.
#include <isomem/support/error.hpp>

#include "gpu_backend.hpp"

namespace isomem::sdk {
namespace {

[[noreturn]] void refuse_gpu() {
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "this Isomem was built without CUDA");
}

}  // namespace

std::unique_ptr<GpuBackend> open_gpu(isomem_runtime*) { refuse_gpu(); }
void select_device(int ordinal) {
  throw support::Error(
      ISOMEM_ERROR_GPU_NOT_SELECTED,
      "cuda_device_id is " + std::to_string(ordinal) + ", but this Isomem was built without CUDA");
}
bool has_current_context() { return false; }
void wait_for_stream_if_any(Stream stream) {
  if (stream != nullptr) refuse_gpu();
}
void* root_of_module(CUmod_st*) { refuse_gpu(); }
void* root_of_library(CUlib_st*) { refuse_gpu(); }

}  // namespace isomem::sdk
