// The device implementation of the catalogue's ISOMEM_BLOCK_CALLS.
#pragma once

#include <isomem/api/device_api.cuh>
#include <isomem/api/hints.hpp>
#include <isomem/core/rma/counted.hpp>

ISOMEM_BEGIN_API

// Only kernels that call this pay for the shared memory. That memory is not initialised, and may
// hold another block's record, even one of another process under MPS. So the owner's identity
// includes an address that differs between processes.
template <int = 0>
ISOMEM_FN Region region_of_block(const isomem_state& state) {
  __shared__ RegionRecord record;
  uint64_t grid;
  asm("mov.u64 %0, %%gridid;" : "=l"(grid));
  const uint64_t row = blockIdx.y + uint64_t{gridDim.y} * blockIdx.z;
  return {record,
          {core::address_of(state.report_queue) + state.my_pe, grid, blockIdx.x + gridDim.x * row}};
}

template <class Group>
struct BlockApi {
  const char* name;

  ISOMEM_FN DeviceApi<Group> api() const { return {{}, name}; }

  // Shared memory for TMA, which Isomem does not use.

  ISOMEM_FN int ask_shared_memory(int amount) const { return shared_bytes_for_tma(amount); }
  ISOMEM_FN void ignore_shared_memory(const void* = nullptr, size_t = 0) const {}

  // Regions. Each __syncthreads_or also orders all threads' reads before thread 0's write.

  ISOMEM_FN Region own_region() const { return region_of_block(api().initialised_state()); }
  ISOMEM_FN int start_region(uint64_t* handle, const nvshmemx_region_attrs_t* attributes) const {
    const Region region = own_region();
    const uint32_t hints = attributes != nullptr ? attributes->hints : 0;
    if (__syncthreads_or(handle == nullptr || !are_known_hints(hints) || region.is_open()) != 0) {
      return ISOMEM_ERROR_INVALID_VALUE;
    }
    if (Group{}.rank() == 0) region.start(hints);
    Group{}.sync();
    *handle = region.handle();
    Group{}.sync();
    return ISOMEM_OK;
  }
  ISOMEM_FN int stop_region(uint64_t handle) const {
    const Region region = own_region();
    if (__syncthreads_or(!region.is_named_by(handle)) != 0) return ISOMEM_ERROR_INVALID_VALUE;
    if (Group{}.rank() == 0) region.stop();
    Group{}.sync();
    return ISOMEM_OK;
  }
  ISOMEM_FN int find_region(uint32_t hints, int* active) const {
    if (active == nullptr || !are_known_hints(hints)) return ISOMEM_ERROR_INVALID_VALUE;
    *active = own_region().has(hints) ? 1 : 0;
    return ISOMEM_OK;
  }

  // Counted signals.

  ISOMEM_FN void reset_count(uint64_t* counter) const { core::store_relaxed(counter, uint64_t{0}); }
  ISOMEM_FN uint64_t load_count(const uint64_t* counter) const {
    return api().fetch_signal(counter);
  }
  ISOMEM_FN void wait_for_count(const uint64_t* counter, uint64_t expected) const {
    core::wait_for_count(api().call(), counter, expected);
  }
  ISOMEM_FN int put_counted(void* dest, const void* source, size_t bytes, uint64_t* counter,
                            int pe) const {
    const core::Diagnostic fault =
        core::find_fault(api().state(), core::CountedPut{dest, source, bytes, counter, pe});
    if (fault.cause != 0) return core::refuse(api().call(), Group{}.rank() == 0, fault);
    api().put_signal(dest, source, bytes, 1, counter, bytes, NVSHMEM_SIGNAL_ADD, pe,
                     core::kNonBlocking);
    return ISOMEM_OK;
  }
};

ISOMEM_END_API
