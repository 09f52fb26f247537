// nvshmemx_qp_create.
#include <nvshmem_host.h>

#include <cstdlib>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <memory>
#include <span>

#include "api/error_boundary.hpp"
#include "process.hpp"
#include "profiling.hpp"

namespace isomem::sdk {
namespace {

using Handles = std::unique_ptr<nvshmemx_qp_handle_t[], void (*)(void*)>;

// This is collective, so that a bad argument on one PE does not leave the others waiting.
Handles allocate_handles(const isomem_group& world, int count, nvshmemx_qp_handle_t** out) {
  Handles handles(nullptr, std::free);
  support::all_or_none(world, [&] {
    required(out, "the pointer for the handles");
    if (count < 0) {
      support::fail(ISOMEM_ERROR_INVALID_VALUE, "count is {}; pass zero or more", count);
    }
    // The extra element keeps calloc from returning null for a count of zero.
    handles.reset(static_cast<int*>(std::calloc(count + size_t{1}, sizeof(int))));
    if (!handles) throw std::bad_alloc();
  });
  return handles;
}

}  // namespace
}  // namespace isomem::sdk

using namespace isomem::sdk;

int nvshmemx_qp_create(int count, nvshmemx_qp_handle_t** handles) {
  const Span span(__func__, ISOMEM_PURPOSE_RESOURCES, 0, kCollectiveCall);
  const char* const call = __func__;
  return or_status(call, [&] {
    Pe& pe = completed_pe();
    pe.waiting_call(call);
    Handles made = allocate_handles(*pe.view.world, count, handles);
    isomem::support::check(isomem_runtime_create_queues, pe.runtime, made.get(), count);
    const int32_t pes = isomem_runtime_get_view(pe.runtime)->n_pes;
    for (int& handle : std::span(made.get(), count)) {
      const int32_t queue = handle;
      handle =
          queue == ISOMEM_DEFAULT_QUEUE ? NVSHMEMX_QP_DEFAULT : ISOMEM_FIRST_QP + (queue - 1) * pes;
    }
    *handles = made.release();
  });
}
