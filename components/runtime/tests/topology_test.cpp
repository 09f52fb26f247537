// Tests how routes, domains and the heap's kind follow from the PEs' records.
#include "topology/topology.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <isomem/testing/thread_job.hpp>
#include <random>

#include "failure_text.hpp"
#include "topology/processor.hpp"

namespace isomem::runtime {
namespace {

using Domains = std::vector<int32_t>;

PeRecord on_gpu(uint64_t id, const std::vector<uint64_t>& peers = {}, int32_t node = 0) {
  PeRecord pe{.node = node, .heap_memory = ISOMEM_MEMORY_DEVICE, .gpu = {.id = id}};
  std::ranges::copy(peers, pe.gpu.peers.begin());
  pe.gpu.native_peer_atomics = ~0U;
  return pe;
}

TEST(Topology, HostHeapsAreMappedWithinEachNode) {
  const std::vector<PeRecord> pes{{.node = 0}, {.node = 1}, {.node = 0}, {.node = 1}};
  const Topology topology = find_topology(pes, {});
  EXPECT_EQ(topology.heap_domains, (Domains{0, 1, 0, 1}));
  EXPECT_EQ(topology.atomics, AtomicRoute::kTransport);
  EXPECT_EQ(describe_route(pes, {}, topology, 0, 1), "network, as it is on another node");
  EXPECT_EQ(describe_route(pes, {}, topology, 0, 2), "mapped, as it is on the same node");
}

TEST(Topology, DisableP2pMapsNoPeerButCostsALonePeNothing) {
  const Topology topology = find_topology({on_gpu(1), on_gpu(1)}, {.disable_p2p = true});
  EXPECT_EQ(topology.heap_domains, (Domains{0, 1}));
  EXPECT_EQ(topology.host_domains, (Domains{0, 1}));
  EXPECT_EQ(topology.transport_reason, "PE 0 cannot map PE 1: NVSHMEM_DISABLE_P2P is set");
  EXPECT_EQ(find_topology({on_gpu(1)}, {.disable_p2p = true}).atomics, AtomicRoute::kNative);
}

TEST(Topology, AtomicsFollowTheRouteTable) {
  std::vector<PeRecord> pes{on_gpu(1, {2}), on_gpu(2, {1})};
  EXPECT_EQ(find_topology(pes, {}).atomics, AtomicRoute::kNative);
  pes[1].gpu.native_peer_atomics = 0;
  EXPECT_EQ(find_topology(pes, {}).heap_domains, (Domains{0, 0}));
  EXPECT_EQ(find_topology(pes, {}).atomics, AtomicRoute::kTransport);

  for (PeRecord& pe : pes) pe.heap_memory = ISOMEM_MEMORY_HOST;
  pes[0].gpu.host_native_atomics = true;
  EXPECT_EQ(find_topology(pes, {}).atomics, AtomicRoute::kProxyForGpus);
  pes[1].gpu.host_native_atomics = true;
  EXPECT_EQ(find_topology(pes, {}).atomics, AtomicRoute::kNative);
  EXPECT_EQ(find_topology({{}, {}}, {}).atomics, AtomicRoute::kNative);
}

TEST(Topology, AnyTwoPesOfADomainMapEachOther) {
  std::mt19937 random(5);
  int shared_across_gpus = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::vector<uint64_t>> access(5);
    for (uint64_t from = 1; from <= 4; ++from) {
      for (uint64_t to = 1; to <= 4; ++to) {
        if (from != to && random() % 4 != 0) access[from].push_back(to);
      }
    }
    std::vector<PeRecord> pes;
    for (int pe = 0; pe < 8; ++pe) {
      const uint64_t gpu = 1 + random() % 4;
      pes.push_back(on_gpu(gpu, access[gpu], static_cast<int32_t>(random() % 2)));
    }
    const Topology topology = find_topology(pes, {});
    for (int a = 0; a < 8; ++a) {
      for (int b = 0; b < 8; ++b) {
        if (topology.heap_domains[a] != topology.heap_domains[b]) continue;
        ASSERT_EQ(pes[a].node, pes[b].node);
        if (pes[a].gpu.id == pes[b].gpu.id) continue;
        ASSERT_EQ(std::ranges::count(access[pes[a].gpu.id], pes[b].gpu.id), 1);
        ++shared_across_gpus;
      }
    }
  }
  EXPECT_GT(shared_across_gpus, 200);
}

TEST(Topology, SharingAGpuGivesOneWarning) {
  std::vector<PeRecord> pes{on_gpu(1, {2}), on_gpu(1, {2}), on_gpu(2, {1}), on_gpu(2, {1})};
  Topology topology = find_topology(pes, {});
  EXPECT_EQ(topology.gpu_sharing, ISOMEM_GPU_TIME_SLICED);
  EXPECT_EQ(topology.mps_sharers, 1);
  ASSERT_EQ(topology.warnings.size(), 1U);
  EXPECT_TRUE(mentions(topology.warnings[0], "without MPS"));

  for (PeRecord& pe : pes) pe.gpu.mps = true;
  topology = find_topology(pes, {});
  EXPECT_EQ(topology.gpu_sharing, ISOMEM_GPU_SHARED_MPS);
  EXPECT_EQ(topology.mps_sharers, 2);
  ASSERT_EQ(topology.warnings.size(), 1U);
  EXPECT_TRUE(mentions(topology.warnings[0], "add up to 200%, so co-residency"));
  EXPECT_TRUE(find_topology(pes, {.ignore_mps_shares = true}).warnings.empty());

  for (PeRecord& pe : pes) pe.gpu.mps_percent = 50;
  EXPECT_TRUE(find_topology(pes, {}).warnings.empty());
  EXPECT_EQ(find_topology({pes[0], pes[2]}, {}).gpu_sharing, ISOMEM_GPU_EXCLUSIVE);
}

TEST(Topology, PesThatDisagreeAreToldOfTheSetting) {
  EXPECT_TRUE(mentions(failure_text([] {
                         find_topology({on_gpu(1), on_gpu(1), {}}, {});
                       }),
                       "but PE 2 a SYSMEM heap and no GPU. Set NVSHMEM_HEAP_KIND"));
  EXPECT_TRUE(mentions(failure_text([] {
                         find_topology({{}, {.gpu = {.id = 1}}}, {});
                       }),
                       "but PE 1 a SYSMEM heap and a GPU"));
}

TEST(Topology, OnlyPesOnTheSameCoresCompete) {
  EXPECT_FALSE(cores_are_oversubscribed({{.cores = 0b01}, {.cores = 0b10}}, 0));
  EXPECT_FALSE(cores_are_oversubscribed({{.cores = 0b1}, {.machine = 2, .cores = 0b1}}, 0));
  EXPECT_TRUE(cores_are_oversubscribed({{.cores = 0b1}, {.node = 1, .cores = 0b1}}, 0));
}

// Returns the heap's kind or the error, and whether it tried to open a GPU, which always fails.
std::string choice(const char* kind, GpuUse use) {
  std::map<std::string, std::string> settings;
  if (kind != nullptr) settings["NVSHMEM_HEAP_KIND"] = kind;
  std::string outcome;
  testing::ThreadJob(1, settings).run([&](const isomem_job& job) {
    const std::string failure = failure_text([&] {
      choose_processor(*job.services, use, [&]() -> std::unique_ptr<Gpu> {
        outcome = "sought; ";
        throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "no driver");
      });
    });
    outcome += failure.empty() ? "host" : failure;
  });
  return outcome;
}

TEST(Processor, AGpuThatIsWantedIsNeverQuietlyDropped) {
  EXPECT_EQ(choice(nullptr, {}), "host");
  EXPECT_EQ(choice("sysmem", {}), "host");
  EXPECT_EQ(choice("sysmem", {.has_device_code = true}), "sought; host");
  EXPECT_TRUE(mentions(choice("sysmem", {.has_context = true}), "cannot be used: no driver"));
  EXPECT_TRUE(mentions(choice("device", {}), "NVSHMEM_HEAP_KIND is DEVICE"));
  EXPECT_TRUE(mentions(choice(nullptr, {.has_device_code = true}), "contains device code"));
}

}  // namespace
}  // namespace isomem::runtime
