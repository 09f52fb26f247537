// Lent shared memory, regions and counted signals in kernels. nvshmem_host.h has the host's forms.
#pragma once

#ifdef __CUDA_ARCH__

#include <isomem/api/block_api.cuh>

#define ISOMEM_BODY(Group, name, body) \
  { return ::isomem::api::BlockApi<::isomem::core::Group>{#name}.body; }
// As in device.cuh, a template costs nothing to compile until it is called.
#define ISOMEM_IN_KERNELS(Group, Result, name, parameters, body) \
  template <int = 0>                                             \
  ISOMEM_FN Result name parameters ISOMEM_BODY(Group, name, body)
#ifdef __CUDACC_RTC__
#define ISOMEM_AS_ON_HOST(...) ISOMEM_IN_KERNELS(Thread, __VA_ARGS__)
#else
#define ISOMEM_AS_ON_HOST(Result, name, parameters, body) \
  extern "C" __host__ ISOMEM_FN Result name parameters ISOMEM_BODY(Thread, name, body)
#endif

#else

#define ISOMEM_IN_KERNELS(Group, Result, name, parameters, body) __device__ Result name parameters;
#define ISOMEM_AS_ON_HOST(Result, name, parameters, body) \
  extern "C" ISOMEM_ANYWHERE Result name parameters;

#endif

// clang-format off
ISOMEM_AS_ON_HOST(int, nvshmemx_ask_smem, (nvshmemx_smem_amount_t amount), ask_shared_memory(amount))
ISOMEM_IN_KERNELS(Block, void, nvshmemx_give_smem, (void* memory, size_t bytes), leave_unused(memory, bytes))
ISOMEM_IN_KERNELS(Block, void, nvshmemx_release_smem, (), leave_unused())

ISOMEM_IN_KERNELS(Block, int, nvshmemx_region_start_block, (nvshmemx_region_handle_t* handle, const nvshmemx_region_attrs_t* attributes), start_region(handle, attributes))
ISOMEM_IN_KERNELS(Block, int, nvshmemx_region_stop_block, (nvshmemx_region_handle_t handle), stop_region(handle))
ISOMEM_AS_ON_HOST(int, nvshmemx_region_is_active, (uint32_t hints, int* active), find_region(hints, active))

ISOMEM_AS_ON_HOST(void, nvshmemx_signal_counted_reset, (uint64_t* counter), reset_count(counter))
ISOMEM_IN_KERNELS(Thread, uint64_t, nvshmemx_signal_counted_load, (const uint64_t* counter), load_count(counter))
ISOMEM_IN_KERNELS(Thread, void, nvshmemx_signal_counted_wait_until, (const uint64_t* counter, uint64_t expected), wait_for_count(counter, expected))
ISOMEM_IN_KERNELS(Block, int, nvshmemx_putmem_signal_counted_nbi_block, (void* dest, const void* source, size_t bytes, uint64_t* counter, int pe), put_counted(dest, source, bytes, counter, pe))
// clang-format on

#undef ISOMEM_AS_ON_HOST
#undef ISOMEM_BODY
#undef ISOMEM_IN_KERNELS
