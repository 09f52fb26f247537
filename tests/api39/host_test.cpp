// Tests the host calls that NVSHMEM 3.9.1 adds to 3.4.5, on a host heap. The job runs with
// NVSHMEM_MAX_TEAMS=1.
#include <gtest/gtest.h>
#include <nvshmem.h>

#include <climits>
#include <cstring>
#include <isomem/isomem.hpp>
#include <string>
#include <thread>

namespace {

constexpr int kInvalid = NVSHMEMX_ERROR_INVALID_VALUE;

class Job : public testing::Test {
 protected:
  Job() { nvshmem_init(); }
  ~Job() override { nvshmem_finalize(); }
};

template <class Call>
void expect_refusal(Call call, int status, const std::string& phrase) {
  testing::internal::CaptureStderr();
  const int given = call();
  EXPECT_PRED_FORMAT2(testing::IsSubstring, phrase, testing::internal::GetCapturedStderr());
  EXPECT_EQ(given, status) << phrase;
}

int is_active(uint32_t hints) {
  int active = -1;
  EXPECT_EQ(nvshmemx_region_is_active(hints, &active), 0);
  return active;
}

TEST(Constants, HaveTheValuesThatProgramsHardCode) {
  const nvshmem_team_id_t teams[][2] = {
      {NVSHMEM_TEAM_WORLD, NVSHMEM_TEAM_WORLD_INDEX},
      {NVSHMEM_TEAM_SHARED, NVSHMEM_TEAM_SHARED_INDEX},
      {NVSHMEMX_TEAM_NODE, NVSHMEM_TEAM_NODE_INDEX},
      {NVSHMEMX_TEAM_SAME_MYPE_NODE, NVSHMEM_TEAM_SAME_MYPE_NODE_INDEX},
      {NVSHMEM_TEAM_MC_SHARED, NVSHMEM_TEAM_MC_SHARED_INDEX},
      {NVSHMEM_TEAM_CFT_SHARED, NVSHMEM_TEAM_CFT_SHARED_INDEX},
      {NVSHMEM_TEAM_CFT_MC_SHARED, NVSHMEM_TEAM_CFT_MC_SHARED_INDEX}};
  const int numbers[] = {0, 1, 2, 3, 6, 7, 8};
  for (size_t at = 0; at < std::size(teams); ++at) {
    for (const int team : teams[at]) EXPECT_EQ(team, numbers[at]);
  }
  for (const int sentinel :
       {int{NVSHMEM_CMP_SENTINEL}, int{NVSHMEM_STATUS_INVALID}, int{NVSHMEMX_ERROR_SENTINEL}}) {
    EXPECT_EQ(sentinel, INT_MAX);
  }
  const nvshmemx_init_attr_t second = NVSHMEMX_INIT_ATTR_INITIALIZER;
  const nvshmemx_init_attr_t first = NVSHMEMX_INIT_ATTR_V1_INITIALIZER;
  EXPECT_EQ(std::pair(second.version, second.args.version), std::pair(0x20090, 0x20080));
  EXPECT_EQ(std::pair(first.version, first.args.version), std::pair(0x10090, 0x10080));
  EXPECT_EQ(second.args.cuda_device_id, -1);
  EXPECT_EQ(sizeof(nvshmemx_collective_launch_attr_t), 56U);
}

TEST(Statuses, HaveNames) {
  EXPECT_STREQ(nvshmemx_status_string(0), "NVSHMEMX_SUCCESS");
  EXPECT_STREQ(nvshmemx_status_string(1), "NVSHMEMX_ERROR_INVALID_VALUE");
  EXPECT_STREQ(nvshmemx_status_string(6), "NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED");
  EXPECT_STREQ(nvshmemx_status_string(9), "ISOMEM_ERROR_TIMED_OUT");
  for (int status = -1; status <= ISOMEM_ERROR_NETWORK + 1; ++status) {
    EXPECT_EQ(nvshmemx_status_string(status) == std::string("NVSHMEMX_ERROR_<unknown>"),
              status < 0 || status > ISOMEM_ERROR_NETWORK)
        << status;
  }
}

TEST(SharedMemory, TheAmountsNeedNoInit) {
  EXPECT_EQ(nvshmemx_ask_smem(NVSHMEMX_SMEM_RECOMMENDED), 65536);
  EXPECT_EQ(nvshmemx_ask_smem(NVSHMEMX_SMEM_MINIMUM), 32768);
  EXPECT_EQ(nvshmemx_ask_smem(NVSHMEMX_SMEM_BARRIERS_ONLY), 1152);
  EXPECT_EQ(nvshmemx_ask_smem(ISOMEM_SMEM_SENTINEL), 65536);
}

TEST(Finalize, LeavesTheStatusBootstrappedAndNothingToRelease) {
  nvshmem_init();
  const isomem::SymmetricArray<int> outlives_the_job(4);
  nvshmem_finalize();
  EXPECT_EQ(nvshmemx_init_status(), NVSHMEM_STATUS_IS_BOOTSTRAPPED);
  nvshmem_finalize();
  EXPECT_EQ(nvshmemx_init_status(), NVSHMEM_STATUS_IS_BOOTSTRAPPED);
}

TEST(DeviceId, CountsOnlyInTheSecondVersion) {
  constexpr int kNoSuchGpu = 1000;
  nvshmemx_init_attr_t first = NVSHMEMX_INIT_ATTR_V1_INITIALIZER;
  first.args.cuda_device_id = kNoSuchGpu;
  nvshmemx_init_attr_t zeroed{};
  nvshmemx_init_attr_t garbage;
  std::memset(&garbage, 0x25, sizeof garbage);
  const nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  EXPECT_EQ(nvshmemx_set_attr_uniqueid_args(0, 1, &id, &garbage), 0);
  EXPECT_EQ(nvshmemx_set_attr_mpi_comm_args(nullptr, &garbage), 0);
  nvshmemx_init_attr_t second = NVSHMEMX_INIT_ATTR_INITIALIZER;
  int me = -1;
  for (nvshmemx_init_attr_t* attributes : {&first, &zeroed, &garbage, &second}) {
    ASSERT_EQ(nvshmemx_init_attr(0, attributes), 0);
    EXPECT_EQ(nvshmemx_init_status(), NVSHMEM_STATUS_IS_BOOTSTRAPPED);
    me = nvshmem_my_pe();
    nvshmem_finalize();
  }

  if (me == 1) second.args.cuda_device_id = kNoSuchGpu;
  expect_refusal([&] { return nvshmemx_init_attr(0, &second); }, NVSHMEMX_ERROR_GPU_NOT_SELECTED,
                 "on PE 1: cuda_device_id is 1000");
  EXPECT_EQ(nvshmemx_init_status(), NVSHMEM_STATUS_NOT_INITIALIZED);
}

TEST_F(Job, ANestedInitCannotMoveToAGpu) {
  nvshmem_barrier_all();
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  attributes.args.cuda_device_id = 0;
  expect_refusal([&] { return nvshmemx_init_attr(0, &attributes); },
                 NVSHMEMX_ERROR_GPU_NOT_SELECTED, "an earlier init has chosen no GPU");
}

TEST_F(Job, TheNewBuiltInTeamsRunCollectivesAtOnce) {
  constexpr nvshmem_team_t kTeams[] = {NVSHMEM_TEAM_SHARED, NVSHMEM_TEAM_MC_SHARED,
                                       NVSHMEM_TEAM_CFT_SHARED, NVSHMEM_TEAM_CFT_MC_SHARED};
  auto* const sums = static_cast<int*>(nvshmem_calloc(NVSHMEM_TEAMS_MIN, sizeof(int)));
  const int size = nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED);
  const int rank = nvshmem_team_my_pe(NVSHMEM_TEAM_SHARED);
  std::vector<std::thread> threads;
  for (const nvshmem_team_t team : kTeams) {
    EXPECT_EQ(nvshmem_team_n_pes(team), size);
    EXPECT_EQ(nvshmem_team_my_pe(team), rank);
    EXPECT_EQ(nvshmem_team_translate_pe(team, rank, NVSHMEM_TEAM_WORLD), nvshmem_my_pe());
    threads.emplace_back([=] {
      for (int round = 1; round <= 20; ++round) {
        sums[team] = round * team * (rank + 1);
        EXPECT_EQ(nvshmem_int_sum_reduce(team, sums + team, sums + team, 1), 0);
        EXPECT_EQ(sums[team], round * team * size * (size + 1) / 2);
        EXPECT_EQ(nvshmem_barrier(team), 0);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

// The job runs with NVSHMEM_MAX_TEAMS=1.
TEST_F(Job, OnlyAProgramsOwnTeamsCountAgainstTheLimit) {
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  const auto split = [&] {
    return nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, nvshmem_n_pes(), nullptr, 0, &team);
  };
  EXPECT_EQ(split(), 0);
  EXPECT_EQ(team, 9);
  EXPECT_EQ(team, NVSHMEM_TEAMS_MIN);
  expect_refusal(split, NVSHMEMX_ERROR_OUT_OF_MEMORY, "NVSHMEM_MAX_TEAMS");
}

TEST_F(Job, ASplitOfNoTeamPrintsNothingAndMeetsNoPe) {
  if (nvshmem_my_pe() != 0) return;
  nvshmem_team_t teams[3] = {};
  testing::internal::CaptureStderr();
  EXPECT_EQ(nvshmem_team_split_strided(NVSHMEM_TEAM_INVALID, 0, 1, 1, nullptr, 0, teams), kInvalid);
  EXPECT_EQ(
      nvshmem_team_split_2d(NVSHMEM_TEAM_INVALID, 1, nullptr, 0, teams + 1, nullptr, 0, teams + 2),
      kInvalid);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  for (const nvshmem_team_t team : teams) EXPECT_EQ(team, NVSHMEM_TEAM_INVALID);
}

TEST_F(Job, OnePesBadLaunchAttributesFailOnAll) {
  // Every PE lacks a GPU, and the first PE's failure is the one that all get.
  const nvshmemx_collective_launch_attr_t good{};
  const auto expect_refused = [&](const nvshmemx_collective_launch_attr_t* bad, const char* why) {
    const auto* given = nvshmem_my_pe() == 0 ? bad : &good;
    expect_refusal([&] { return nvshmemx_collective_launch_attr(given, nullptr, nullptr); },
                   kInvalid, why);
  };
  expect_refused(nullptr, "on PE 0: attr is null");
  nvshmemx_collective_launch_attr_t bad{};
  bad.cuda_config.numAttrs = 17;
  expect_refused(&bad, "numAttrs is 17");
  bad.cuda_config.numAttrs = 16;
  expect_refused(&bad, "attrs is null");
}

TEST_F(Job, ARegionIsOpenFromStartToStop) {
  constexpr uint32_t kBatch = NVSHMEMX_REGION_HINT_BATCH_RMA;
  auto* const inbox = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  nvshmemx_region_handle_t plain = 0;
  EXPECT_EQ(is_active(NVSHMEMX_REGION_HINT_NONE), 0);
  EXPECT_EQ(nvshmemx_region_start(&plain, nullptr), 0);
  EXPECT_EQ(std::pair(is_active(0), is_active(kBatch)), std::pair(1, 0));
  EXPECT_EQ(nvshmemx_region_stop(plain), 0);

  nvshmemx_region_attrs_t attributes = NVSHMEMX_REGION_ATTRS_INITIALIZER;
  attributes.hints = kBatch;
  nvshmemx_region_handle_t batch = 0;
  EXPECT_EQ(nvshmemx_region_start(&batch, &attributes), 0);
  std::thread([=] {
    EXPECT_EQ(std::pair(is_active(0), is_active(kBatch)), std::pair(1, 1));
  }).join();
  const int value = 7;
  nvshmem_int_put_nbi(inbox, &value, 1, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
  nvshmemx_region_handle_t nested = 5;
  expect_refusal([&] { return nvshmemx_region_start(&nested, nullptr); }, kInvalid, "region open");
  EXPECT_EQ(nested, 5U);
  expect_refusal([&] { return nvshmemx_region_stop(plain); }, kInvalid, "names no open region");
  EXPECT_EQ(nvshmemx_region_stop(batch), 0);
  expect_refusal([&] { return nvshmemx_region_stop(batch); }, kInvalid, "names no open region");
  EXPECT_EQ(is_active(0), 0);
  nvshmem_barrier_all();
  EXPECT_EQ(*inbox, value);
}

TEST_F(Job, BadRegionArgumentsOpenNothing) {
  nvshmemx_region_handle_t handle = 0;
  const nvshmemx_region_attrs_t unknown{2};
  int active = 0;
  expect_refusal([&] { return nvshmemx_region_start(nullptr, nullptr); }, kInvalid, "is null");
  expect_refusal([&] { return nvshmemx_region_start(&handle, &unknown); }, kInvalid, "hints is 2");
  expect_refusal([&] { return nvshmemx_region_is_active(0, nullptr); }, kInvalid, "is null");
  expect_refusal([&] { return nvshmemx_region_is_active(3, &active); }, kInvalid, "hints is 3");
  EXPECT_EQ(is_active(0), 0);
}

TEST_F(Job, FinalizeEndsTheRegion) {
  nvshmemx_region_handle_t old = 0;
  EXPECT_EQ(nvshmemx_region_start(&old, nullptr), 0);
  nvshmem_finalize();
  nvshmem_init();
  nvshmemx_region_handle_t fresh = 0;
  EXPECT_EQ(nvshmemx_region_start(&fresh, nullptr), 0);
  EXPECT_NE(fresh, old);
}

TEST_F(Job, AResetClearsTheCallersOwnCounter) {
  auto* const counters = static_cast<uint64_t*>(nvshmem_malloc(2 * sizeof(uint64_t)));
  counters[0] = counters[1] = UINT64_MAX;
  nvshmem_barrier_all();
  if (nvshmem_my_pe() == 1) nvshmemx_signal_counted_reset(counters);
  nvshmem_barrier_all();
  EXPECT_EQ(counters[0], nvshmem_my_pe() == 1 ? 0 : UINT64_MAX);
  EXPECT_EQ(counters[1], UINT64_MAX);
}

}  // namespace
