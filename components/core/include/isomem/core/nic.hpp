// IBGDA: the thread that makes a request drives the NIC. It compiles for the CPU too, where the
// host's calls and the tests run it.
#pragma once

#include <isomem/core/call.hpp>
#include <isomem/core/nic_errand.hpp>

ISOMEM_BEGIN_CORE

// In a loop of its own, what the steps have in common would be kept in registers.
ISOMEM_COLD bool take_nic_step(NicErrand& errand) { return errand.step(); }

// Goes on until the errand has to wait, and says whether it is done or needs the proxy.
ISOMEM_FN bool run_nic_errand(NicErrand& errand) {
  ISOMEM_NO_UNROLL
  while (take_nic_step(errand)) forget_registers();
  return errand.is_paused();
}

// Carries out a request by the NIC, if the state has one, and by `proxy` where that cannot.
template <class Proxy>
ISOMEM_FN uint64_t submit_by_either(const Call& call, const isomem_request& request, bool may_post,
                                    Proxy proxy) {
  // The arguments are read back from the errand, so that no register holds them across a call.
  NicErrand errand(call, request, may_post);
  ISOMEM_NO_UNROLL
  while (true) {
    forget_registers();
    if (errand.call().state.ibgda != nullptr) {
      spin_until(
          errand.call(), [&] { return run_nic_errand(errand); },
          [&] {
            return Finding{ISOMEM_CAUSE_WAITING_PROXY, errand.request().kind, errand.awaited_pe()};
          });
      if (errand.is_done()) return errand.value();
    }
    const uint64_t value = proxy(errand.call(), errand.request());
    if (!errand.resume()) return value;
  }
}

ISOMEM_END_CORE
