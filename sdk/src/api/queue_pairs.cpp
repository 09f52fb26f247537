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

using namespace isomem::sdk;
namespace support = isomem::support;

int nvshmemx_qp_create(int count, nvshmemx_qp_handle_t** handles) {
  const Span span(__func__, ISOMEM_PURPOSE_RESOURCES, 0, kCollectiveCall);
  const char* const call = __func__;
  return or_status(call, [&] {
    Pe& pe = completed_pe();
    pe.waiting_call(call);
    std::unique_ptr<int[], void (*)(void*)> made(nullptr, std::free);
    // This is collective, so that a bad argument on one PE does not leave the others waiting.
    support::all_or_none(*pe.view.world, [&] {
      required(handles, "the pointer for the handles");
      if (count < 0) {
        support::fail(ISOMEM_ERROR_INVALID_VALUE, "count is {}; pass zero or more", count);
      }
      // The extra element keeps calloc from returning null for a count of zero.
      made.reset(static_cast<int*>(std::calloc(count + size_t{1}, sizeof(int))));
      if (!made) throw std::bad_alloc();
    });
    support::check(isomem_runtime_create_queues, pe.runtime, made.get(), count);
    for (int& handle : std::span(made.get(), count)) {
      handle = handle == ISOMEM_DEFAULT_QUEUE ? NVSHMEMX_QP_DEFAULT
                                              : ISOMEM_FIRST_QP + (handle - 1) * pe.view.n_pes;
    }
    *handles = made.release();
  });
}
