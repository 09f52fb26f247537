// A library that is preloaded into a program on the driver model. The runtime sets up a real device
// heap, and the host library is given the GPU's state as if it described a host heap. The CPU then
// runs every call.
#include "cpu_as_gpu.hpp"

#include <dlfcn.h>

#include "model/gpu_model.hpp"

#define REAL(function) reinterpret_cast<decltype(function)*>(dlsym(RTLD_NEXT, #function))

namespace {

isomem_runtime_view shown_view;
isomem_state shown_state;

}  // namespace

isomem_status isomem_runtime_create(const isomem_runtime_args* args, isomem_runtime** out,
                                    isomem_error* error) {
  const isomem_status status = REAL(isomem_runtime_create)(args, out, error);
  if (status == ISOMEM_OK) shown_view = *REAL(isomem_runtime_get_view)(*out);
  return status;
}

isomem_status isomem_runtime_complete(isomem_runtime* runtime, int, isomem_error* error) {
  const isomem_status status = REAL(isomem_runtime_complete)(runtime, 1, error);
  if (status != ISOMEM_OK) return status;
  shown_view = *REAL(isomem_runtime_get_view)(runtime);
  if (shown_view.heap_memory != ISOMEM_MEMORY_DEVICE) gpu_model::violation("no device heap");
  shown_state = isomem::nvlink::state_for_cpu(shown_view);
  shown_view.heap_memory = ISOMEM_MEMORY_HOST;
  shown_view.cuda_context = nullptr;
  shown_view.host_state = &shown_state;
  shown_view.device_state = nullptr;
  return ISOMEM_OK;
}

const isomem_runtime_view* isomem_runtime_get_view(const isomem_runtime*) { return &shown_view; }
