// Tests init on hosts whose GPUs are hidden, shared, or not as well connected as the driver says.
#include <filesystem>
#include <fstream>
#include <isomem/support/cuda/device.hpp>

#include "model_pe.hpp"
#include "self_test/gpu_link.hpp"

namespace isomem::nvlink {
namespace {

using gpu_model::Visibility;

const Domains kAllMapped(kPes);
const Domains kHalves{0, 0, 0, 1, 1, 1};
const Domains kNoneMapped{0, 1, 2, 3, 4, 5};
const ModelPe::Settings kFixedHeap{{"NVSHMEM_DISABLE_CUDA_VMM", "1"},
                                   {"NVSHMEM_SYMMETRIC_SIZE", "16M"}};

// Checks that PE 0 has had one warning with all these phrases, and that no other PE has had any.
void expect_warning(const ModelPe& pe, const std::vector<std::string>& phrases) {
  const std::vector<std::string> warnings = pe.warnings();
  ASSERT_EQ(warnings.size(), pe.me == 0 && !phrases.empty() ? 1U : 0U)
      << ::testing::PrintToString(warnings);
  if (warnings.empty()) return;
  for (const std::string& phrase : phrases) {
    EXPECT_NE(warnings[0].find(phrase), std::string::npos) << phrase << ": " << warnings[0];
  }
}

void expect_job(const ModelPe& pe, const Domains& domains,
                const std::vector<std::string>& phrases = {}) {
  expect_domains(pe, domains);
  expect_warning(pe, phrases);
}

TEST(Peers, HiddenGpusAreMappedWithNativeAtomics) {
  for (const ModelPe::Settings& settings : {ModelPe::Settings(), kFixedHeap}) {
    const ModelPe pe({.visibility = Visibility::kOwn}, settings);
    expect_job(pe, kAllMapped);
    EXPECT_EQ(pe.view->network, nullptr);
  }
}

TEST(Peers, WithoutNvmlTheAtomicsOfHiddenGpusAreNotTrusted) {
  if (gpu_model::own_gpu() == 4) gpu_model::fail("nvmlInit_v2");
  const ModelPe pe({.visibility = Visibility::kOwn});
  expect_job(pe, kAllMapped);
  EXPECT_EQ(pe.state.atomic_window_count, 0U);
}

TEST(Peers, GpusThatACgroupHidesAreReachedByTheNetwork) {
  expect_job(ModelPe({.visibility = Visibility::kByCgroup}), kNoneMapped,
             {"cuMemImportFromShareableHandle", "--gpus-per-task"});
}

TEST(Peers, GpusWithoutPeerAccessFormGroups) {
  for (const Visibility visibility : {Visibility::kAll, Visibility::kOwn}) {
    expect_job(ModelPe({.visibility = visibility, .gpus_with_access = 3}), kHalves,
               {"PE 0 and PE 3 have no peer access"});
  }
}

TEST(Peers, PeersWhoseStoresVanishAreNotMapped) {
  expect_job(ModelPe({.gpus_with_stores = 3}), kHalves, {"was lost", "ACS"});
  // Only the stores of PE 5 vanish, and it reads them back.
  expect_job(ModelPe({.gpus_with_stores = gpu_model::own_gpu() == 5 ? 1 : kPes}),
             {0, 0, 0, 0, 0, 1}, {"PE 0 and PE 5 was lost"});
  expect_job(ModelPe({.gpus_with_stores = 1}, {{"NVSHMEM_DISABLE_P2P", "1"}}), kNoneMapped);
}

TEST(Peers, TooManyGpusAreSplitUntilEachCanMapItsPeers) {
  expect_job(ModelPe({.max_peers = 4}), kHalves, {"can map no more peers"});
  expect_job(ModelPe({.max_peers = 1}), {0, 0, 1, 2, 2, 3}, {"can map no more peers"});
}

TEST(Peers, AFixedHeapIsMappedWithinEachPidNamespace) {
  const gpu_model::Machine containers{.pid_namespace = gpu_model::own_gpu() / 3};
  expect_job(ModelPe(containers, kFixedHeap), kHalves, {"cuIpcOpenMemHandle", "PID namespace"});
  expect_job(ModelPe(containers), kAllMapped);
}

TEST(Peers, AtomicsWithoutNativeSupportWorkWithNoTransportNamed) {
  const gpu_model::Machine pcie{.peer_atomics = false};
  expect_job(ModelPe(pcie, {{"NVSHMEM_REMOTE_TRANSPORT", "none"}}), kAllMapped,
             {"go through the CPUs", "NVSHMEM_SIGNAL_SET"});
  expect_job(ModelPe(pcie, {{"NVSHMEM_REMOTE_TRANSPORT", "tcp"}}), kAllMapped);
  expect_job(
      ModelPe({.gpus_per_host = 2, .gpus_per_rack = kPes}, {{"NVSHMEM_REMOTE_TRANSPORT", "none"}}),
      kAllMapped);
  expect_refusal(
      [] {
        ModelPe({.gpus_with_access = 3}, {{"NVSHMEM_REMOTE_TRANSPORT", "none"}});
      },
      "have no peer access), but NVSHMEM_REMOTE_TRANSPORT is none");
}

TEST(Peers, PesThatSelectNoGpuAreToldOfTheIdleOnes) {
  ISOMEM_CU(cuCtxSetCurrent, nullptr);
  expect_warning(ModelPe({.same_device_0 = true}), {"only 1 of the 8 GPUs", "Call cudaSetDevice"});
}

TEST(Peers, MpsIsFoundWhereTheDriverDoesNotReportIt) {
  const std::filesystem::path folder = ::testing::TempDir() + "mps-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  setenv("CUDA_MPS_PIPE_DIRECTORY", folder.c_str(), 1);
  gpu_model::machine() = {.driver_version = 12020};
  EXPECT_FALSE(support::CudaDevice().runs_under_mps());
  std::ofstream(folder / "control").flush();
  EXPECT_TRUE(support::CudaDevice().runs_under_mps());
  gpu_model::machine() = {};
  EXPECT_FALSE(support::CudaDevice().runs_under_mps()) << "a driver that knows has the last word";
  unsetenv("CUDA_MPS_PIPE_DIRECTORY");
  std::filesystem::remove_all(folder);
}

// The trial runs on the first step of the teams' scratch, and a user's team needs the second.
TEST(Peers, ARefusalAfterTheTrialFailsAllPes) {
  const ModelPe pe({});
  if (pe.me == 2) gpu_model::fail("cuMemImportFromShareableHandle");
  expect_refusal([&] { pe.split(0, 1, kPes); }, "on PE 2: cuMemImportFromShareableHandle");
  pe.expect_sums(pe.split(0, 1, kPes));
}

TEST(Peers, TheSelfTestKnowsWhatTheirLinkShouldGive) {
  const auto rate = [](const gpu_model::Machine& machine) {
    gpu_model::machine() = machine;
    return info::link_between(support::CudaDevice(0).uuid(), support::CudaDevice(1).uuid())
        .bytes_per_second;
  };
  EXPECT_EQ(rate({}), 75e9);
  EXPECT_EQ(rate({.peer_atomics = false}), 32e9);
}

TEST(Peers, ADriverOlderThanTheToolkitIsNamed) {
  constexpr int kOlder = CUDA_VERSION / 1000 - 1;
  expect_refusal([] { ModelPe({.driver_version = kOlder * 1000 + 40}); },
                 "the driver supports only CUDA " + std::to_string(kOlder) + ".4");
}

}  // namespace
}  // namespace isomem::nvlink
