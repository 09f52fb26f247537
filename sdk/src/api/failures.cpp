// nvshmemx_status_string, and the calls for programs that keep running after a PE has failed.
#include <nvshmem_host.h>

#include <mutex>
#include <utility>

#include "api/error_boundary.hpp"
#include "process.hpp"

namespace isomem::sdk {
namespace {

std::mutex handler_mutex;
ErrorHandler handler_in_use;
thread_local const isomem_caller* caller_of_thread = nullptr;

}  // namespace

const isomem_caller* current_caller() { return caller_of_thread; }

const char* call_site_of_caller() {
  return caller_of_thread != nullptr ? caller_of_thread->call_site : nullptr;
}

ErrorHandler error_handler() {
  const std::lock_guard lock(handler_mutex);
  return handler_in_use;
}

}  // namespace isomem::sdk

using namespace isomem::sdk;

const char* nvshmemx_status_string(int status) {
#define ISOMEM_NAME(constant) \
  case constant: return #constant;
  switch (status) {
    ISOMEM_NAME(NVSHMEMX_SUCCESS)
    ISOMEM_NAME(NVSHMEMX_ERROR_INVALID_VALUE)
    ISOMEM_NAME(NVSHMEMX_ERROR_OUT_OF_MEMORY)
    ISOMEM_NAME(NVSHMEMX_ERROR_NOT_SUPPORTED)
    ISOMEM_NAME(NVSHMEMX_ERROR_SYMMETRY)
    ISOMEM_NAME(NVSHMEMX_ERROR_GPU_NOT_SELECTED)
    ISOMEM_NAME(NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED)
    ISOMEM_NAME(NVSHMEMX_ERROR_INTERNAL)
    ISOMEM_NAME(ISOMEM_ERROR_PEER_FAILED)
    ISOMEM_NAME(ISOMEM_ERROR_TIMED_OUT)
    ISOMEM_NAME(ISOMEM_ERROR_VERSION)
    ISOMEM_NAME(ISOMEM_ERROR_NETWORK)
    default: return "NVSHMEMX_ERROR_<unknown>";
  }
#undef ISOMEM_NAME
}

void isomem_set_error_handler(isomem_error_handler handler, void* context) {
  const std::lock_guard lock(handler_mutex);
  handler_in_use = {handler, context};
  if (isomem_runtime* runtime = runtime_or_null()) {
    isomem_runtime_survive_failures(runtime, static_cast<int>(handler != nullptr));
  }
}

const isomem_caller* isomem_set_caller(const isomem_caller* caller) {
  return std::exchange(caller_of_thread, caller);
}

int isomem_failed_pes(int* pes, int capacity) {
  return or_end_job(__func__, [&] {
    bootstrapped_view();
    if (capacity > 0) required(pes, "pes");
    return isomem_runtime_failed_pes(runtime_or_null(), pes, capacity);
  });
}

void isomem_resume() {
  or_end_job(__func__, [] {
    bootstrapped_view();
    isomem_runtime_resume(runtime_or_null());
  });
}
