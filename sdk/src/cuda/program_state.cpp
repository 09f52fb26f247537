// Calls on the program's own CUDA objects: its current context, its streams and its modules.
#include <isomem/support/cuda/availability.hpp>
#include <isomem/support/cuda/context.hpp>
#include <isomem/support/fail.hpp>

#include "gpu_backend.hpp"
#include "modules.hpp"

namespace isomem::sdk {
namespace {

void* checked_root(CUresult found, const char* function, CUdeviceptr root, size_t bytes) {
  if (found == CUDA_ERROR_NOT_FOUND) return nullptr;
  support::check_cuda(found, function);

  const support::CaptureMode relaxed(CU_STREAM_CAPTURE_MODE_RELAXED);
  // In every major version, the ABI version is the root's last field but one.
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
  const int count = support::CudaDevice::count();
  if (ordinal < 0 || ordinal >= count) {
    support::fail(ISOMEM_ERROR_GPU_NOT_SELECTED, "the process sees {} GPU(s), numbered from 0",
                  count);
  }
  const support::CudaDevice wanted = support::CudaDevice::from_ordinal(ordinal);
  CUdevice current = 0;
  if (ISOMEM_CU_TRY(cuCtxGetDevice, &current) == CUDA_SUCCESS && current == wanted.handle()) return;
  wanted.make_primary_context_current();
} catch (const support::Error& failure) {
  support::fail(ISOMEM_ERROR_GPU_NOT_SELECTED, "cuda_device_id is {}, which cannot be used: {}",
                ordinal, failure.what());
}

void wait_for_stream_if_any(Stream stream) {
  if (support::has_current_context()) ISOMEM_CU(cuStreamSynchronize, stream);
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
