// Submits one thread's request to the network. A kernel writes to the proxy's ring or to a NIC's
// send queue, and the CPU calls the proxy.
#pragma once

#include <isomem/core/ibgda/enabled.hpp>
#include <isomem/core/rma/submission.hpp>
#if ISOMEM_ON_GPU && ISOMEM_IBGDA
#include <isomem/core/ibgda/ibgda.hpp>
#elif ISOMEM_ON_GPU
#include <isomem/core/proxy/ring.hpp>
#endif

ISOMEM_BEGIN_CORE

// Each platform defines NetworkOp, which is made from a Submission, and run_request(op), which
// returns the value that the request fetches.
#if ISOMEM_ON_GPU && ISOMEM_IBGDA

using NetworkOp = IbgdaOp;

#elif ISOMEM_ON_GPU

using NetworkOp = RingOp;

#else

using NetworkOp = Submission;

// For a request whose PE has been checked. It returns what the request fetches.
template <Doubles = Doubles::kNo>
uint64_t submit(const Call& call, const isomem_request& request) {
  const isomem_host_hooks& hooks = *call.state.host;
  uint64_t result = 0;
  support::check(hooks.execute, hooks.context, &request, &result);
  return result;
}

template <Doubles = Doubles::kNo>
uint64_t run_request(NetworkOp& op) {
  return submit(op.call(), op.request().unpacked());
}

#endif

#if ISOMEM_ON_GPU

// The request is passed as four words, because a struct would be passed on the caller's stack.
template <Doubles kDoubles>
ISOMEM_COLD uint64_t submit_words(ColdCall call, uint64_t header, uint64_t symmetric,
                                  uint64_t operand, uint64_t extent) {
  limit_registers();
  NetworkOp op(Submission(call, header, symmetric, operand, extent));
  return run_request<kDoubles>(op);
}

// For a request whose PE has been checked. It returns what the request fetches.
template <Doubles kDoubles = Doubles::kNo>
ISOMEM_FN uint64_t submit(const Call& call, const isomem_request& request) {
  return submit_words<kDoubles>(call, header_word(request), request.symmetric, request.operand,
                                request.extent);
}

#endif

ISOMEM_END_CORE
