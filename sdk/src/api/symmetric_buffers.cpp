// The calls that map the program's own GPU allocations into the symmetric heap.
#include <nvshmem_host.h>

#include "api/error_boundary.hpp"
#include "process.hpp"
#include "profiling.hpp"

namespace isomem::sdk {
namespace {

isomem_runtime* runtime_after_transfers(const char* call) {
  Pe& pe = completed_pe();
  pe.waiting_call(call);
  if (pe.gpu) pe.gpu->finish_transfers();
  pe.await_earlier_work(MarkerPolicy::kAlways);
  return pe.runtime;
}

void* register_symmetric(const char* call, void* buffer, size_t bytes, void* wanted, int flags) {
  const Span span(call, ISOMEM_PURPOSE_RESOURCES, bytes);
  void* mapped = nullptr;
  or_status(call, [&] {
    support::check(isomem_runtime_register_symmetric, runtime_after_transfers(call), buffer, bytes,
                   wanted, flags, &mapped);
  });
  return mapped;
}

}  // namespace
}  // namespace isomem::sdk

using namespace isomem::sdk;
using isomem::support::check;

void* nvshmemx_buffer_register_symmetric(void* buffer, size_t bytes, int flags) {
  return register_symmetric(__func__, buffer, bytes, nullptr, flags);
}

void* nvshmemx_buffer_register_symmetric_at_preferred_address(void* buffer, size_t bytes,
                                                              void* wanted, int flags) {
  return register_symmetric(__func__, buffer, bytes, wanted, flags);
}

int nvshmemx_buffer_unregister_symmetric(void* mapped, size_t bytes) {
  const Span span(__func__, ISOMEM_PURPOSE_RESOURCES, bytes);
  const char* const call = __func__;
  return or_status(call, [&] {
    check(isomem_runtime_unregister_symmetric, runtime_after_transfers(call), mapped, bytes);
  });
}
