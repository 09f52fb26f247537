// What the program has done with CUDA by itself: its context, streams and loaded modules.
#include <isomem/support/cuda/context.hpp>

#include "gpu_backend.hpp"
#include "modules.hpp"

namespace isomem::sdk {
namespace {

void* checked_root(CUresult found, const char* function, CUdeviceptr root, size_t bytes) {
  if (found == CUDA_ERROR_NOT_FOUND) return nullptr;
  support::check_cuda(found, function);

  const support::CaptureMode relaxed(CU_STREAM_CAPTURE_MODE_RELAXED);
  // The version is the last field but one in every major version's root.
  uint32_t built = 0;
  CUstream stream = nullptr;
  ISOMEM_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  const CUresult read = ISOMEM_CU_TRY(cuMemcpyDtoHAsync, &built, root + bytes - 2 * sizeof built,
                                      sizeof built, stream);
  const CUresult done = ISOMEM_CU_TRY(cuStreamSynchronize, stream);
  ISOMEM_CU_TRY(cuStreamDestroy, stream);
  support::check_cuda(read != CUDA_SUCCESS ? read : done, "cuMemcpyDtoHAsync");
  check_version(built, "the module");
  return reinterpret_cast<void*>(root);
}

}  // namespace

void select_device(int ordinal) try {
  ISOMEM_CU(cuInit, 0);
  int count = 0;
  ISOMEM_CU(cuDeviceGetCount, &count);
  if (ordinal < 0 || ordinal >= count) {
    throw support::Error(ISOMEM_ERROR_GPU_NOT_SELECTED,
                         "the process sees " + std::to_string(count) + " GPU(s), numbered from 0");
  }
  CUdevice wanted = 0;
  CUdevice current = 0;
  ISOMEM_CU(cuDeviceGet, &wanted, ordinal);
  if (ISOMEM_CU_TRY(cuCtxGetDevice, &current) == CUDA_SUCCESS && current == wanted) return;
  // Never released, as after cudaSetDevice: the program's own memory and modules will live in it.
  CUcontext context = nullptr;
  ISOMEM_CU(cuDevicePrimaryCtxRetain, &context, wanted);
  ISOMEM_CU(cuCtxSetCurrent, context);
} catch (const support::Error& failure) {
  throw support::Error(
      ISOMEM_ERROR_GPU_NOT_SELECTED,
      "cuda_device_id is " + std::to_string(ordinal) + ", which cannot be used: " + failure.what());
}

bool has_current_context() {
  CUcontext context = nullptr;
  return support::cuda_driver_is_loaded() &&
         ISOMEM_CU_TRY(cuCtxGetCurrent, &context) == CUDA_SUCCESS && context != nullptr;
}

void wait_for_stream_if_any(Stream stream) {
  if (has_current_context()) ISOMEM_CU(cuStreamSynchronize, stream);
}

void* root_of_module(CUmod_st* module) {
  CUdeviceptr root = 0;
  size_t bytes = 0;
  const CUresult found = ISOMEM_CU_TRY(cuModuleGetGlobal, &root, &bytes, module, kRootName);
  return checked_root(found, "cuModuleGetGlobal", root, bytes);
}

void* root_of_library(CUlib_st* library) {
  CUdeviceptr root = 0;
  size_t bytes = 0;
  const CUresult found = ISOMEM_CU_TRY(cuLibraryGetGlobal, &root, &bytes, library, kRootName);
  return checked_root(found, "cuLibraryGetGlobal", root, bytes);
}

}  // namespace isomem::sdk
