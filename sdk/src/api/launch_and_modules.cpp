// Collective launches, and the attachment of modules that the program has loaded itself.
#include <nvshmem_host.h>

#include <cmath>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>
#include <mutex>

#include "api/error_boundary.hpp"
#include "modules.hpp"
#include "profiling.hpp"

namespace isomem::sdk {
namespace {

GpuBackend& gpu_for_kernels(const Pe& pe) {
  if (pe.gpu) return *pe.gpu;
  throw support::Error(ISOMEM_ERROR_GPU_NOT_SELECTED,
                       "this PE has no GPU; call cudaSetDevice before the first nvshmem_malloc");
}

UserKernel user_kernel(const Pe& pe, const void* stub, const isomem_launch_config& config,
                       void** arguments) {
  constexpr unsigned kMaxAttributes = 16;
  if (config.numAttrs > kMaxAttributes) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE, "numAttrs is {}; it must be at most {}",
                  config.numAttrs, kMaxAttributes);
  }
  if (config.numAttrs != 0) required(static_cast<char*>(config.attrs), "attrs");
  UserKernel kernel{nullptr,      config.blockDim, arguments, config.dynamicSmemBytes,
                    config.attrs, config.numAttrs};
  gpu_for_kernels(pe).run_in_context([&] { kernel.function = find_kernel(stub); });
  return kernel;
}

// MPS limits how many SMs a PE uses, but not which ones, so several PEs may get the same SMs. Their
// grids are certain to be resident together only if all of them fit in one PE's share.
int blocks_for_shared_gpu(const Pe& pe, int resident) {
  return std::min(resident, std::max(resident / pe.view.mps_sharers, 1));
}

// In measurements, grids that fill their MPS shares block each other, and grids of half a share do
// not. If the shares add up to more than 100%, all the grids must also fit on the GPU.
int max_accepted_blocks(const Pe& pe, int resident) {
  const isomem_services& services = *pe.view.services;
  if (pe.view.mps_sharers == 1 ||
      support::flag_setting(services, "NVSHMEM_IGNORE_CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")) {
    return resident;
  }
  const std::string share = support::text_setting(services, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  const double given = std::strtod(share.c_str(), nullptr);
  const double percent = given > 0 && given < 100 ? given : 100;
  const double part_of_gpu = resident * 100.0 / (percent * pe.view.mps_sharers);
  return static_cast<int>(std::min(std::ceil(resident / 2.0), part_of_gpu));
}

// Checks that the grid can be resident. A grid of 0 x 0 x 0 becomes the largest that can.
isomem_dim3 resident_grid(const Pe& pe, const UserKernel& kernel, isomem_dim3 grid) {
  const int resident = pe.gpu->resident_blocks(kernel);
  const isomem_dim3 cluster = pe.gpu->cluster_of(kernel);
  const auto cluster_blocks = static_cast<int>(cluster.x * cluster.y * cluster.z);
  if (grid.x == 0 && grid.y == 0 && grid.z == 0) {
    const int clusters = std::max(blocks_for_shared_gpu(pe, resident) / cluster_blocks, 1);
    grid = {clusters * cluster.x, cluster.y, cluster.z};
  }
  const int accepted =
      std::max(max_accepted_blocks(pe, resident), std::min(cluster_blocks, resident));
  const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
  if (blocks <= static_cast<uint64_t>(accepted)) return grid;
  support::fail(ISOMEM_ERROR_LAUNCH_FAILED,
                "the grid has {} blocks, but only {} of this size can be resident at once{}; ask "
                "nvshmemx_collective_launch_query_gridsize",
                blocks, accepted, accepted < resident ? " beside the other PEs on this GPU" : "");
}

// The PEs agree on one launch at a time, even if several threads make launches.
std::mutex launch_check_mutex;

int collective_launch(const char* call, const nvshmemx_collective_launch_attr_t* attributes,
                      const void* stub, void** arguments) {
  const Span span(call, ISOMEM_PURPOSE_LAUNCH);
  return or_status(call, [&] {
    const Pe& pe = completed_pe();
    pe.waiting_call(call);
    // All PEs launch or none does, because a kernel that started on only some would wait for ever.
    UserKernel kernel{};
    isomem_dim3 grid{};
    std::unique_lock lock(launch_check_mutex);
    support::all_or_none(*isomem_teams_group(pe.view.teams, NVSHMEM_TEAM_WORLD), [&] {
      const isomem_launch_config& config = required(attributes, "attr").cuda_config;
      kernel = user_kernel(pe, stub, config, arguments);
      grid = resident_grid(pe, kernel, config.gridDim);
    });
    lock.unlock();
    pe.gpu->launch_cooperatively(kernel, grid, attributes->cuda_config.stream);
  });
}

void attach_loaded(void* root) {
  bootstrapped_view();
  if (root == nullptr) return;  // Its kernels make no Isomem call.
  add_loaded_root(root);
  if (const Pe* pe = find_pe(IfDeferred::kReturnNull)) gpu_for_kernels(*pe);
}

void detach_loaded(void* root) {
  if (root == nullptr) return;
  forget_loaded_root(root);
  const Pe* pe = runtime_or_null() != nullptr ? find_pe(IfDeferred::kReturnNull) : nullptr;
  if (pe != nullptr && pe->gpu) pe->gpu->write_root(root, {});
}

}  // namespace
}  // namespace isomem::sdk

using namespace isomem::sdk;

int nvshmemx_collective_launch(const void* stub, isomem_dim3 grid, isomem_dim3 block, void** args,
                               size_t shared_bytes, isomem_stream stream) {
  const nvshmemx_collective_launch_attr_t attributes{{grid, block, shared_bytes, stream}};
  return collective_launch(__func__, &attributes, stub, args);
}

int nvshmemx_collective_launch_attr(const nvshmemx_collective_launch_attr_t* attributes,
                                    const void* stub, void** args) {
  return collective_launch(__func__, attributes, stub, args);
}

int nvshmemx_collective_launch_query_gridsize(const void* stub, isomem_dim3 block, void** args,
                                              size_t shared_bytes, int* blocks) {
  return or_status(__func__, [&] {
    const Pe& pe = completed_pe();
    const UserKernel kernel = user_kernel(pe, stub, {{}, block, shared_bytes}, args);
    required(blocks, "gridsize") = blocks_for_shared_gpu(pe, pe.gpu->resident_blocks(kernel));
  });
}

int nvshmemx_cumodule_init(CUmod_st* module) {
  const Span span(__func__, ISOMEM_PURPOSE_INIT);
  return or_status(__func__, [&] { attach_loaded(root_of_module(module)); });
}

int nvshmemx_cumodule_finalize(CUmod_st* module) {
  const Span span(__func__, ISOMEM_PURPOSE_INIT);
  return or_status(__func__, [&] { detach_loaded(root_of_module(module)); });
}

int nvshmemx_culibrary_init(CUlib_st* library) {
  const Span span(__func__, ISOMEM_PURPOSE_INIT);
  return or_status(__func__, [&] { attach_loaded(root_of_library(library)); });
}

int nvshmemx_culibrary_finalize(CUlib_st* library) {
  const Span span(__func__, ISOMEM_PURPOSE_INIT);
  return or_status(__func__, [&] { detach_loaded(root_of_library(library)); });
}
