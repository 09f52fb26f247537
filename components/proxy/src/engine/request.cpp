// Errors for invalid requests, and requests in a job that has no transport.
#include "engine/request.hpp"

#include <isomem/core/rma/route.hpp>

namespace isomem::proxy {

void throw_no_such_pe(int32_t pe, int32_t pes) {
  support::fail(ISOMEM_ERROR_INVALID_VALUE, "PE {} is not in this job of {} PEs", pe, pes);
}

void throw_malformed(const isomem_request& request, int32_t pes) {
  if (request.pe < 0 || request.pe >= pes) throw_no_such_pe(request.pe, pes);
  support::fail(ISOMEM_ERROR_INVALID_VALUE,
                "the operand at {:#x} is not aligned to its width of {} bytes, or there "
                "is no request of kind {} and atomic {}",
                request.symmetric, request.width, request.kind, request.atomic);
}

uint64_t execute_on_mapped_heap(const isomem_state& state, const isomem_request& request) {
  if (is_ordering(request)) return 0;  // Each request was complete before the next was read.
  check_request(request, state.n_pes);
  const int64_t offset = state.heap_offsets[request.pe];
  if (offset == ISOMEM_UNMAPPED || has_local_operand(request) ||
      request.kind == ISOMEM_REQUEST_PUT_BYTES) {
    support::fail(ISOMEM_ERROR_NOT_SUPPORTED, "there is no transport to PE {}", request.pe);
  }
  if (!core::is_in_heap(state, pointer_to(request.symmetric), request.width)) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE, "{:#x} is not in symmetric memory",
                  request.symmetric);
  }
  Atomic atomic = Atomic::of(request);
  if (request.kind == ISOMEM_REQUEST_PUT_VALUE) atomic.operation = ISOMEM_ATOMIC_SWAP;
  if (request.kind == ISOMEM_REQUEST_GET_VALUE) atomic.operation = ISOMEM_ATOMIC_FETCH;
  return apply_on_cpu(pointer_to(request.symmetric + offset), atomic);
}

}  // namespace isomem::proxy
