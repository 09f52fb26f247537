// Computes which PEs map each other, and the routes that follow. It depends only on the gathered
// records, so every PE gets the same result.
#pragma once

#include <isomem/component/runtime.h>

#include <array>
#include <bitset>
#include <string>
#include <vector>

namespace isomem::runtime {

struct GpuRecord {
  static constexpr int kMaxPeers = 32;

  uint64_t id = 0;  // From the UUID; zero with no GPU.
  // The other GPUs that this process sees and this GPU can address.
  std::array<uint64_t, kMaxPeers> peers{};
  uint32_t native_peer_atomics = 0;  // A bit for each of `peers`.
  float mps_percent = 100;
  bool mps = false;
  bool host_native_atomics = false;
  bool vmm = false;
  bool multicast = false;
  // Equal for GPUs, on any hosts, that can share memory by fabric handle. Zero for none.
  uint64_t clique = 0;
};

using CoreSet = std::bitset<1024>;

struct PeRecord {
  int32_t node = 0;      // Equal for PEs of one host, which may be simulated.
  uint64_t machine = 0;  // Equal for PEs that share physical cores.
  int32_t heap_memory = ISOMEM_MEMORY_HOST;
  GpuRecord gpu;
  CoreSet cores;
};

enum class AtomicRoute {
  kNative,        // The CPU or GPU executes its own atomics.
  kProxyForGpus,  // The CPU executes its own, and the proxy those of kernels.
  kTransport      // The target's NIC or proxy executes all atomics.
};

struct Topology {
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
  int32_t mps_sharers = 1;            // The most PEs that have one GPU under MPS.
  std::vector<std::string> warnings;  // They are the same on all PEs, so only one prints them.
};

struct TopologyOptions {
  bool disable_p2p = false;
  bool ignore_mps_shares = false;
  bool disable_multicast = false;
};

// Throws if the PEs disagree on the heap's kind or on having a GPU.
Topology find_topology(const std::vector<PeRecord>& pes, const TopologyOptions& options);

// Whether these PEs, by world rank, are two or more of one domain, each on its own capable GPU.
bool can_multicast(const Topology& topology, const std::vector<int32_t>& team);

// The route from `me` to `peer`, with the reason.
std::string describe_route(const std::vector<PeRecord>& pes, const TopologyOptions& options,
                           const Topology& topology, int me, int peer);

// Whether more PEs may run on `me`'s cores than it has cores.
bool cores_are_oversubscribed(const std::vector<PeRecord>& pes, int me);

}  // namespace isomem::runtime
