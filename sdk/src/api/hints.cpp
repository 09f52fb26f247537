// The host functions for TMA shared memory, regions and counted signals.
#include <nvshmem_host.h>

#include <isomem/api/hints.hpp>
#include <isomem/support/fail.hpp>
#include <mutex>

#include "api/host_api.hpp"

static_assert(sizeof(nvshmemx_region_attrs_t) == 64);

namespace isomem::sdk {
namespace {

std::mutex region_mutex;
api::RegionRecord region_record;

// The region's owner is the job's number, so a region that is open at finalize is closed
// afterwards.
template <class Body>
int with_region(const char* call, Body body) {
  return or_status(call, [&] {
    bootstrapped_view();
    const std::lock_guard lock(region_mutex);
    body(api::Region{region_record, {.block = finished_jobs()}});
  });
}

void require_known_hints(uint32_t hints) {
  if (api::are_known_hints(hints)) return;
  support::fail(ISOMEM_ERROR_INVALID_VALUE, "hints is {}; pass NVSHMEMX_REGION_HINT_ constants",
                hints);
}

}  // namespace
}  // namespace isomem::sdk

using namespace isomem::sdk;
using isomem::api::Region;
using isomem::support::Error;

int nvshmemx_ask_smem(nvshmemx_smem_amount_t amount) {
  return isomem::api::shared_bytes_for_tma(amount);
}

int nvshmemx_region_start(nvshmemx_region_handle_t* handle,
                          const nvshmemx_region_attrs_t* attributes) {
  return with_region(__func__, [&](const Region& region) {
    required(handle, "handle");
    const uint32_t hints = attributes != nullptr ? attributes->hints : 0;
    require_known_hints(hints);
    if (region.is_open()) {
      throw Error(ISOMEM_ERROR_INVALID_VALUE, "this PE's host has a region open; stop that first");
    }
    region.start(hints);
    *handle = region.handle();
  });
}

int nvshmemx_region_stop(nvshmemx_region_handle_t handle) {
  return with_region(__func__, [&](const Region& region) {
    if (!region.is_named_by(handle)) {
      isomem::support::fail(
          ISOMEM_ERROR_INVALID_VALUE,
          "handle {} names no open region; pass the one that nvshmemx_region_start gave last",
          handle);
    }
    region.stop();
  });
}

int nvshmemx_region_is_active(uint32_t hints, int* active) {
  return with_region(__func__, [&](const Region& region) {
    require_known_hints(hints);
    required(active, "active") = region.has(hints) ? 1 : 0;
  });
}

void nvshmemx_signal_counted_reset(uint64_t* counter) {
  const HostApi api(__func__);
  constexpr uint64_t kZero = 0;
  api.put(counter, &kZero, 1, sizeof kZero, api.my_pe(), isomem::core::kBlocking);
}
