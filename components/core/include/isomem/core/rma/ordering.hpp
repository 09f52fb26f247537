// Fence, quiet and flush: of everything, or of some queue pairs to one PE.
#pragma once

#include <isomem/core/platform/group.hpp>
#include <isomem/core/rma/route.hpp>

ISOMEM_BEGIN_CORE

inline constexpr int kEveryPe = 32768;  // The API's name for all targets.

// What a fence or a quiet covers. A null list stands for all queue pairs.
struct Scope {
  int pe = kEveryPe;
  const int* qps = nullptr;
  int count = 1;
};

// Submits a fence or a quiet for each queue pair of the list. The lanes share the list, so that the
// round trips overlap.
ISOMEM_COLD void order_queues(ColdCall given, uint8_t kind, Lanes lanes, int pe, const int* qps,
                              int count) {
  limit_registers();
  const Call call = given;
  if (pe != kEveryPe && static_cast<uint32_t>(pe) >= static_cast<uint32_t>(call.state.n_pes)) {
    fail(call, {ISOMEM_CAUSE_BAD_PE, pe, call.state.n_pes});
  }
  ISOMEM_NO_UNROLL
  for (int at = static_cast<int>(lanes.rank); at < count; at += static_cast<int>(lanes.size)) {
    const bool is_all = qps == nullptr || qps[at] == kEveryQp;
    submit(call, ordering_request(kind, pe == kEveryPe ? int{ISOMEM_ALL_PES} : pe,
                                  is_all ? uint8_t{ISOMEM_ALL_QUEUES} : queue_of(call, qps[at])));
  }
}

ISOMEM_FN void fence(Call call) {
  fence_release();
  if (has_proxy(call)) submit(call, ordering_request(ISOMEM_REQUEST_FENCE));
}

// Unlike a fence, this also keeps later loads behind earlier stores.
ISOMEM_FN void quiet(Call call) {
  if (has_proxy(call)) submit(call, ordering_request(ISOMEM_REQUEST_QUIET));
  fence_seq_cst();
}

// In a group every lane fences, because a fence orders only its own thread's later stores.
template <class Group>
ISOMEM_FN void fence(Call call, Group group, Scope scope) {
  group.sync();
  fence_release();
  if (has_proxy(call)) {
    order_queues(call, ISOMEM_REQUEST_FENCE, lanes_of(group), scope.pe, scope.qps, scope.count);
  }
  group.sync();
}

template <class Group>
ISOMEM_FN void quiet(Call call, Group group, Scope scope) {
  group.sync();
  if (has_proxy(call)) {
    order_queues(call, ISOMEM_REQUEST_QUIET, lanes_of(group), scope.pe, scope.qps, scope.count);
    group.sync();
  }
  fence_seq_cst();
  group.sync();
}

template <class Group>
ISOMEM_FN void flush(Call call, Group group) {
  group.sync();
  if (has_proxy(call) && group.rank() == 0) submit(call, ordering_request(ISOMEM_REQUEST_FLUSH));
  group.sync();
}

ISOMEM_END_CORE
