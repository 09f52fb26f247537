#include "topology/fabric.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>
#include <memory>

#include "memory/shared_heap.hpp"

namespace isomem::runtime {
namespace {

// Not every toolkit ships nvml.h, so the little that is needed of its ABI is declared here.
// This is nvmlGpuFabricInfo_v3_t. Version 2 ends before `health_summary`.
struct NvmlFabricInfo {
  uint32_t version;
  std::array<char, 16> cluster;
  int32_t status;
  uint32_t clique;
  uint8_t state;
  uint32_t health_mask;
  uint8_t health_summary;
};

constexpr uint32_t kFabricInfoV3 = 3 << 24 | sizeof(NvmlFabricInfo);
constexpr uint32_t kFabricInfoV2 = 2 << 24 | offsetof(NvmlFabricInfo, health_summary);
constexpr uint8_t kFabricStateCompleted = 3;
constexpr isomem_status kNoClique = ISOMEM_ERROR_NOT_SUPPORTED;

// NVML is loaded and initialised only while this object lives.
class Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE), dlclose) {
    if (!library_) support::fail(kNoClique, "no NVML: {}", dlerror());
    shut_down_ = find<>("nvmlShutdown");
    call("nvmlInit_v2");
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() { shut_down_(); }

  template <class... Arguments>
  auto find(const char* name) const -> int (*)(Arguments...) {
    void* entry = dlsym(library_.get(), name);
    if (entry == nullptr) support::fail(kNoClique, "NVML is too old for {}", name);
    return reinterpret_cast<int (*)(Arguments...)>(entry);
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int result = find<Arguments...>(name)(arguments...);
    if (result != 0) support::fail(kNoClique, "{}: error {}", name, result);
  }

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
  int (*shut_down_)() = nullptr;
};

// Returns a key that exactly the GPUs of one clique share. Throws if the GPU is in no clique.
std::string clique_name(const std::string& pci_address) {
  const Nvml nvml;
  void* device = nullptr;
  nvml.call("nvmlDeviceGetHandleByPciBusId_v2", pci_address.c_str(), &device);
  constexpr const char* kQuery = "nvmlDeviceGetGpuFabricInfoV";
  NvmlFabricInfo info{.version = kFabricInfoV3};
  if (nvml.find<void*, NvmlFabricInfo*>(kQuery)(device, &info) != 0) {
    info = {.version = kFabricInfoV2};
    nvml.call(kQuery, device, &info);
  }
  if (info.state != kFabricStateCompleted || info.status != 0) {
    support::fail(kNoClique, "the GPU has not joined a fabric (state {}, status {})",
                  int{info.state}, info.status);
  }
  // Unrelated hosts with switches of their own would otherwise look like one clique.
  if (info.cluster == decltype(info.cluster){})
    support::fail(kNoClique, "the GPU's fabric has no cluster id");
  return fmt::format("{}{}", std::string_view(info.cluster.data(), info.cluster.size()),
                     info.clique);
}

}  // namespace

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
