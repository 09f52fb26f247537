// IBGDA: the thread that makes a request drives the NIC. It compiles for the CPU too, where the
// host's calls and the tests run it.
#pragma once

#include <isomem/core/call/call.hpp>
#include <isomem/core/ibgda/op.hpp>

ISOMEM_BEGIN_CORE

// In a loop of its own, what the steps have in common would be kept in registers.
template <Doubles kDoubles>
ISOMEM_COLD bool take_nic_step(OnStack<NicErrand> own_errand) {
  limit_registers();
  NicErrand& errand = own_errand;
  return errand.step<kDoubles>();
}

#if ISOMEM_ON_GPU

// Carries out a request by the NIC, if the state has one, and by the ring where that cannot.
template <Doubles kDoubles>
ISOMEM_FN uint64_t run_request(NicErrand& errand) {
  return run_to_end(errand, [&] {
    return errand.needs_proxy() ? take_ring_step(errand) : take_nic_step<kDoubles>(errand);
  });
}

#else

// Goes on until the errand has to wait, and says whether it is done or needs the proxy.
inline bool run_nic_errand(NicErrand& errand) {
  while (!is_done(errand) && !errand.needs_proxy()) {
    if (!take_nic_step<Doubles::kYes>(errand)) return false;
  }
  return true;
}

// Carries out a request by the NIC, if the state has one, and by `proxy` where that cannot.
template <class Proxy>
uint64_t submit_by_either(const Call& call, const isomem_request& request, bool may_post,
                          Proxy proxy) {
  NicErrand errand(call, request, may_post);
  return run_to_end(errand, [&] {
    if (!errand.needs_proxy()) return take_nic_step<Doubles::kYes>(errand);
    errand.finish(proxy(call, errand.proxy_request()));
    return true;
  });
}

#endif

ISOMEM_END_CORE
