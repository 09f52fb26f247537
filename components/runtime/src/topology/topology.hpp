// Computes which PEs map each other, and the routes that follow. It depends only on what has been
// gathered, so every PE gets the same result.
#pragma once

#include <isomem/component/runtime.h>

#include <algorithm>
#include <bitset>
#include <functional>
#include <set>
#include <string>
#include <vector>

namespace isomem::runtime {

struct GpuRecord {
  uint64_t id = 0;  // From the UUID; zero with no GPU.
  float mps_percent = 100;
  uint16_t visible = 0;         // How many distinct GPUs the process sees.
  bool is_default : 1 = false;  // The program had selected no GPU.
  bool mps : 1 = false;
  bool host_native_atomics : 1 = false;
  bool vmm : 1 = false;
  bool multicast : 1 = false;
  // Equal for GPUs, on any hosts, that can share memory by fabric handle. Zero for none.
  uint64_t clique = 0;
};

using CoreSet = std::bitset<1024>;

struct PeRecord {
  int32_t node = 0;      // Equal for PEs of one host, which may be simulated.
  uint64_t machine = 0;  // Equal for PEs that share physical cores.
  int32_t heap_memory = ISOMEM_MEMORY_HOST;
  bool has_node_name = false;  // NVSHMEM_NODE_NAME is set.
  GpuRecord gpu;
  CoreSet cores;
};

enum class AtomicRoute {
  kNative,        // The CPU or GPU executes its own atomics.
  kProxyForGpus,  // The CPU executes its own, and the proxy those of kernels.
  kTransport      // The target's NIC or proxy executes all atomics.
};

// What trials have shown about GPU memory. The default is a machine on which everything works.
struct MappingLimits {
  std::string fabric_failure;  // If it is not empty, no PE maps memory of another host.
  // By world rank, or empty. PEs of a host map each other only if they are in one group.
  std::vector<int32_t> groups;
  std::string cause;  // Of the first split into groups.
  std::string remedy;
  bool native_atomics = true;  // Within each domain.
};

struct Topology {
  bool maps_all() const { return std::ranges::max(heap_domains) == 0; }

  MappingLimits limits;
  bool heap_grows = true;
  // By world rank: the lowest rank among the PEs that map each other's memory of that kind.
  std::vector<int32_t> heap_domains;
  std::vector<int32_t> host_domains;
  std::vector<bool> in_fabric;  // By world rank: whether its heap's domain spans hosts.
  // By world rank: its GPU's id if that can multicast, else zero. Empty if no team can.
  std::vector<uint64_t> multicast_gpus;
  AtomicRoute atomics = AtomicRoute::kNative;
  // Why the job needs a transport, if it does. With native atomics, only the CPUs use it.
  std::string transport_reason;
  int32_t gpu_sharing = ISOMEM_GPU_EXCLUSIVE;
  int32_t mps_sharers = 1;  // The most PEs that have one GPU under MPS.
};

struct TopologyOptions {
  bool disable_p2p = false;
  bool ignore_mps_shares = false;
  bool disable_multicast = false;
  bool disable_vmm = false;
  bool names_transport = false;
};

TopologyOptions topology_options(const isomem_services& services);

// Throws if the PEs disagree on the heap's kind or on having a GPU.
Topology find_topology(const std::vector<PeRecord>& pes, const TopologyOptions& options,
                       const MappingLimits& limits = {});

// Returns MappingLimits::groups. A `crowded` domain, whose GPUs have more peers than they can map,
// is halved. In any other, each PE joins the first group with which no access `fails`.
std::vector<int32_t> split_domains(const std::vector<PeRecord>& pes,
                                   const std::vector<int32_t>& domains,
                                   const std::set<int32_t>& crowded,
                                   const std::function<bool(int32_t from, int32_t to)>& fails);

// The PEs of each GPU that has several.
std::vector<std::vector<int32_t>> find_gpu_sharers(const std::vector<PeRecord>& pes);
bool share_by_mps(const std::vector<PeRecord>& pes, const std::vector<int32_t>& sharers);

// The PEs with which `me` tries a transport. The relation is mutual, and connects all PEs.
std::vector<int32_t> probe_peers(const std::vector<int32_t>& nodes, int32_t me);

// Whether these PEs, by world rank, are two or more of one domain, each on its own capable GPU.
bool can_multicast(const Topology& topology, const std::vector<int32_t>& team);

// The route from `me` to `peer`, with the reason.
std::string describe_route(const std::vector<PeRecord>& pes, const TopologyOptions& options,
                           const Topology& topology, int me, int peer);

// Whether more PEs may run on `me`'s cores than it has cores.
bool cores_are_oversubscribed(const std::vector<PeRecord>& pes, int me);

}  // namespace isomem::runtime
