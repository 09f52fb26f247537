#include "topology/topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <isomem/support/fail.hpp>
#include <isomem/support/pe_names.hpp>
#include <map>
#include <set>

namespace isomem::runtime {
namespace {

int peer_index(const GpuRecord& from, const GpuRecord& to) {
  const auto* found = std::ranges::find(from.peers, to.id);
  return found == from.peers.end() ? -1 : static_cast<int>(found - from.peers.begin());
}

bool gpus_map_each_other(const GpuRecord& a, const GpuRecord& b) {
  return a.id == b.id || (peer_index(a, b) >= 0 && peer_index(b, a) >= 0);
}

bool has_native_atomics(const GpuRecord& from, const GpuRecord& to) {
  return from.id == to.id || (from.native_peer_atomics >> peer_index(from, to) & 1) != 0;
}

void require_agreement(const std::vector<PeRecord>& pes) {
  const auto kind = [](const PeRecord& pe) -> std::string {
    if (pe.heap_memory == ISOMEM_MEMORY_DEVICE) return "a DEVICE heap";
    return pe.gpu.id != 0 ? "a SYSMEM heap and a GPU" : "a SYSMEM heap and no GPU";
  };
  for (size_t pe = 1; pe < pes.size(); ++pe) {
    if (kind(pes[pe]) == kind(pes[0])) continue;
    support::fail(ISOMEM_ERROR_SYMMETRY,
                  "PE 0 would have {}, but PE {} {}. Set NVSHMEM_HEAP_KIND alike on all PEs, and "
                  "select a GPU before the first allocation on all of them or on none",
                  kind(pes[0]), pe, kind(pes[pe]));
  }
}

bool have_dynamic_device_heaps(const std::vector<PeRecord>& pes) {
  return pes[0].heap_memory == ISOMEM_MEMORY_DEVICE &&
         std::ranges::all_of(pes, [](const PeRecord& pe) { return pe.gpu.vmm; });
}

std::vector<uint64_t> find_multicast_gpus(const std::vector<PeRecord>& pes,
                                          const std::vector<int32_t>& domains) {
  std::vector<uint64_t> gpus(pes.size());
  std::map<int32_t, uint64_t> first_of_domain;
  bool has_pair = false;
  for (size_t pe = 0; pe < pes.size(); ++pe) {
    if (!pes[pe].gpu.multicast) continue;
    gpus[pe] = pes[pe].gpu.id;
    has_pair |= first_of_domain.try_emplace(domains[pe], gpus[pe]).first->second != gpus[pe];
  }
  return has_pair ? gpus : std::vector<uint64_t>();
}

// A clique on one host has no need of fabric handles.
std::vector<bool> find_fabrics(const std::vector<PeRecord>& pes, const TopologyOptions& options) {
  std::vector<bool> in_fabric(pes.size());
  if (options.disable_p2p || !have_dynamic_device_heaps(pes)) return in_fabric;
  std::map<uint64_t, std::set<int32_t>> nodes;
  for (const PeRecord& pe : pes) nodes[pe.gpu.clique].insert(pe.node);
  for (size_t pe = 0; pe < pes.size(); ++pe) {
    in_fabric[pe] = pes[pe].gpu.clique != 0 && nodes[pes[pe].gpu.clique].size() > 1;
  }
  return in_fabric;
}

// A PE in a fabric joins its clique. Any other joins the first domain of its node in which it maps
// every member.
template <class Maps>
std::vector<int32_t> find_domains(const std::vector<PeRecord>& pes,
                                  const std::vector<bool>& in_fabric, Maps maps) {
  std::map<uint64_t, int32_t> by_clique;
  std::map<int32_t, std::vector<std::vector<int32_t>>> by_node;
  std::vector<int32_t> domains;
  for (const PeRecord& pe : pes) {
    if (const auto rank = static_cast<int32_t>(domains.size()); in_fabric[rank]) {
      domains.push_back(by_clique.try_emplace(pe.gpu.clique, rank).first->second);
      continue;
    }
    auto& candidates = by_node[pe.node];
    auto domain = std::ranges::find_if(candidates, [&](const std::vector<int32_t>& members) {
      return std::ranges::all_of(members, [&](int32_t member) { return maps(pe, pes[member]); });
    });
    if (domain == candidates.end()) domain = candidates.emplace(domain);
    domain->push_back(static_cast<int32_t>(domains.size()));
    domains.push_back(domain->front());
  }
  return domains;
}

std::string why_unmapped(const PeRecord& a, const PeRecord& b, const TopologyOptions& options) {
  if (a.gpu.clique != b.gpu.clique) return "the two GPUs are not in one NVLink clique";
  if (a.node != b.node) return "it is on another node";
  if (options.disable_p2p) return "NVSHMEM_DISABLE_P2P is set";
  if (!gpus_map_each_other(a.gpu, b.gpu)) {
    return "the two GPUs have no peer access, or CUDA_VISIBLE_DEVICES hides one from the other";
  }
  return "its GPU cannot address all the GPUs that this one is mapped with";
}

std::string transport_reason(const std::vector<PeRecord>& pes, const TopologyOptions& options,
                             const Topology& topology) {
  const std::vector<int32_t>& domains = topology.heap_domains;
  for (size_t pe = 1; pe < pes.size(); ++pe) {
    if (domains[pe] == domains[0]) continue;
    return fmt::format("PE 0 cannot map PE {}: {}", pe, why_unmapped(pes[0], pes[pe], options));
  }
  // NVLink always carries atomics.
  if (pes[0].heap_memory == ISOMEM_MEMORY_HOST || topology.in_fabric[0]) return "";
  for (size_t from = 0; from < pes.size(); ++from) {
    for (size_t to = 0; to < pes.size(); ++to) {
      if (has_native_atomics(pes[from].gpu, pes[to].gpu)) continue;
      return fmt::format("the GPUs of PE {} and PE {} have no native atomics", from, to);
    }
  }
  return "";
}

void find_gpu_sharing(const std::vector<PeRecord>& pes, const TopologyOptions& options,
                      Topology& topology) {
  std::map<uint64_t, std::vector<int32_t>> by_gpu;
  for (size_t pe = 0; pe < pes.size(); ++pe) {
    if (pes[pe].gpu.id != 0) by_gpu[pes[pe].gpu.id].push_back(static_cast<int32_t>(pe));
  }
  std::string time_sliced;
  std::string overcommitted;
  for (const auto& [gpu, sharers] : by_gpu) {
    if (sharers.size() == 1) continue;
    float percent = 0;
    for (const int32_t pe : sharers) percent += pes[pe].gpu.mps_percent;
    const bool mps = std::ranges::all_of(sharers, [&](int32_t pe) { return pes[pe].gpu.mps; });
    topology.gpu_sharing = std::max<int32_t>(topology.gpu_sharing,
                                             mps ? ISOMEM_GPU_SHARED_MPS : ISOMEM_GPU_TIME_SLICED);
    if (mps)
      topology.mps_sharers = std::max(topology.mps_sharers, static_cast<int32_t>(sharers.size()));
    constexpr float kWholeGpu = 100.1F;  // Shares such as 16.67 are rounded.
    if (!mps) {
      time_sliced = fmt::format(
          "{} share a GPU without MPS, so their kernels take turns: results are correct, but each "
          "exchange may take milliseconds. shmem-run starts MPS for you",
          support::pe_names(sharers));
    } else if (percent > kWholeGpu && !options.ignore_mps_shares) {
      overcommitted = fmt::format(
          "{} share a GPU under MPS with shares that add up to {}%, so co-residency of their "
          "kernels is not guaranteed. Set CUDA_MPS_ACTIVE_THREAD_PERCENTAGE to {} or less",
          support::pe_names(sharers), static_cast<int>(percent), 100 / sharers.size());
    }
  }
  if (!time_sliced.empty()) topology.warnings.push_back(time_sliced);
  if (!overcommitted.empty()) topology.warnings.push_back(overcommitted);
}

}  // namespace

Topology find_topology(const std::vector<PeRecord>& pes, const TopologyOptions& options) {
  require_agreement(pes);
  const bool host_heap = pes[0].heap_memory == ISOMEM_MEMORY_HOST;
  Topology topology;
  topology.host_domains =
      find_domains(pes, std::vector<bool>(pes.size()),
                   [&](const PeRecord&, const PeRecord&) { return !options.disable_p2p; });
  topology.in_fabric = find_fabrics(pes, options);
  topology.heap_domains =
      find_domains(pes, topology.in_fabric, [&](const PeRecord& a, const PeRecord& b) {
        return !options.disable_p2p && (host_heap || gpus_map_each_other(a.gpu, b.gpu));
      });
  topology.transport_reason = transport_reason(pes, options, topology);
  const auto needs_the_cpu = [](const PeRecord& pe) {
    return pe.gpu.id != 0 && !pe.gpu.host_native_atomics;
  };
  if (!topology.transport_reason.empty()) {
    topology.atomics = AtomicRoute::kTransport;
  } else if (host_heap && std::ranges::any_of(pes, needs_the_cpu)) {
    topology.atomics = AtomicRoute::kProxyForGpus;
  } else if (topology.in_fabric[0]) {
    topology.transport_reason = "NVLink joins the GPUs, but not the CPUs of their hosts";
  }
  if (!options.disable_multicast && have_dynamic_device_heaps(pes)) {
    topology.multicast_gpus = find_multicast_gpus(pes, topology.heap_domains);
  }
  find_gpu_sharing(pes, options, topology);
  return topology;
}

bool can_multicast(const Topology& topology, const std::vector<int32_t>& team) {
  if (topology.multicast_gpus.empty() || team.size() < 2) return false;
  std::set<uint64_t> taken{0};
  return std::ranges::all_of(team, [&](int32_t pe) {
    return topology.heap_domains[pe] == topology.heap_domains[team[0]] &&
           taken.insert(topology.multicast_gpus[pe]).second;
  });
}

std::string describe_route(const std::vector<PeRecord>& pes, const TopologyOptions& options,
                           const Topology& topology, int me, int peer) {
  if (topology.heap_domains[me] != topology.heap_domains[peer]) {
    return fmt::format("network, as {}", why_unmapped(pes[me], pes[peer], options));
  }
  if (pes[me].heap_memory == ISOMEM_MEMORY_HOST) return "mapped, as it is on the same node";
  if (pes[me].node != pes[peer].node) return "mapped, as the two GPUs are in one NVLink clique";
  return pes[me].gpu.id == pes[peer].gpu.id ? "mapped, as it is on the same GPU"
                                            : "mapped, as the two GPUs have peer access";
}

bool cores_are_oversubscribed(const std::vector<PeRecord>& pes, int me) {
  const PeRecord& mine = pes[me];
  const size_t competitors = std::ranges::count_if(pes, [&](const PeRecord& pe) {
    return pe.machine == mine.machine && (pe.cores & mine.cores).any();
  });
  return competitors > mine.cores.count();
}

}  // namespace isomem::runtime
