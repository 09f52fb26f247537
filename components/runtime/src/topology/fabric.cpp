#include "topology/fabric.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <isomem/support/services.hpp>

#include "memory/shared_heap.hpp"
#include "topology/nvml.hpp"

namespace isomem::runtime {

uint64_t find_clique(const Gpu& gpu, const Membership& members) {
  const isomem_services& services = *members.job.services;
  const auto is_set = [&](const char* name) { return support::flag_setting(services, name); };
  if (members.node_size == members.count() || is_set("NVSHMEM_DISABLE_MNNVL") ||
      is_set("NVSHMEM_DISABLE_P2P") || is_set("NVSHMEM_DISABLE_CUDA_VMM")) {
    return 0;
  }
  try {
    require_fabric_handles(gpu);  // First, since NVML is slow to start.
    return fingerprint(clique_name(gpu.pci_address()));
  } catch (const support::Error& failure) {
    support::log(services, ISOMEM_LOG_INFO, "topology",
                 fmt::format("no multi-node NVLink: {}", failure.what()));
    return 0;
  }
}

std::optional<std::string> try_fabrics(const isomem_job& job, const Topology& topology,
                                       void* cuda_context) {
  if (std::ranges::count(topology.in_fabric, true) == 0) return std::nullopt;
  try {
    const SharedHeap page({.job = &job,
                           .memory = ISOMEM_MEMORY_DEVICE,
                           .max_bytes = 1,
                           .pool = 1,
                           .domains = topology.heap_domains.data(),
                           .cuda_context = cuda_context,
                           .fabric = topology.in_fabric[job.world->rank]},
                          Network{}, 0);
    support::check(isomem_heap_commit, page.get(), job.world, 0, 1);
    return std::nullopt;
  } catch (const support::Error& failure) {
    if (failure.status() == ISOMEM_ERROR_PEER_FAILED) throw;
    return failure.what();
  }
}

}  // namespace isomem::runtime
