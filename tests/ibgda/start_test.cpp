// Setting IBGDA up, and how all PEs fall back to the proxy together if one cannot.
#include <algorithm>
#include <set>

#include "job.hpp"

namespace ibgda_test {
namespace {

void expect_one_warning(Job& job, const std::string& cause) {
  const std::string log = job.log();
  EXPECT_EQ(std::ranges::count(log, '\n'), 1) << log;
  EXPECT_NE(log.find("all PEs use the proxy"), std::string::npos) << log;
  EXPECT_NE(log.find(cause), std::string::npos) << log;
}

void expect_fallback(Job& job, const std::string& cause) {
  job.run_any([](Pe& pe) { EXPECT_FALSE(pe.ibgda); });
  expect_one_warning(job, cause);
}

// Job's destructor checks that no verbs object has leaked.
TEST(Start, UnwindsOnEveryPeWhicheverCallFailsOnOne) {
  std::set<std::string> calls;
  for (int nth = 1;; ++nth) {
    const char* failed = nullptr;
    std::atomic<int> started = 0;
    Job job({.qps_per_pe = "1",
             .before_start = [&](int pe) { soft_nic::calls_until_failure = pe == 1 ? nth : 0; }});
    job.run_any([&](Pe& pe) {
      started += pe.ibgda ? 1 : 0;
      if (pe.rank == 1) failed = soft_nic::failed_call;
    });
    if (failed == nullptr) {
      EXPECT_EQ(started, 2);
      break;
    }
    SCOPED_TRACE(fmt::format("call {}, {}", nth, failed));
    calls.insert(failed);
    EXPECT_EQ(started, 0);
    expect_one_warning(job, "on PE 1: ");
  }
  EXPECT_EQ(calls, (std::set<std::string>{
                       "ibv_alloc_parent_domain", "ibv_alloc_pd", "ibv_create_comp_channel",
                       "ibv_create_cq", "ibv_create_qp", "ibv_get_device_list", "ibv_modify_qp",
                       "ibv_open_device", "ibv_query_device", "ibv_query_gid_ex", "ibv_query_port",
                       "ibv_reg_mr", "mlx5dv_create_cq", "mlx5dv_create_qp", "mlx5dv_init_obj"}));
}

TEST(Start, RefusesAnotherMakeOfNic) {
  Job job;
  controls.is_mlx5 = false;
  expect_fallback(job, "software_nic:1 GID 0 is not an mlx5 device");
}

TEST(Start, RefusesANicWhoseAtomicsAreBigEndian) {
  Job job;
  controls.big_endian_atomics = true;
  expect_fallback(job, "fetched 0x1020304050607f8 and left 0x11020304050607f8");
}

TEST(Start, RefusesANicThatCannotSwap) {
  Job job;
  controls.has_masked_atomics = false;
  expect_fallback(job, "a signal or swap failed");
}

TEST(Start, FallsBackIfThePortsDoNotReachEachOther) {
  Job job({.link_timeout = "1"});
  controls.unplugged_nic = 0;
  expect_fallback(job, "cannot connect to PE 1: the peer's NIC has not answered for 1 s");
}

TEST(Start, FallsBackIfOnlyDatagramsGetThrough) {
  Job job({.is_eager = false});
  controls.drops_rdma = true;
  expect_fallback(job, "in a trial with PE 1, a write failed: the peer's NIC does not answer");
}

TEST(Start, FallsBackIfAPeerCannotCreateItsEndOfAConnection) {
  Job job;
  controls.refuses_responders = true;
  expect_fallback(job, "the peer's NIC could not set up a QP: Invalid argument");
}

TEST(Start, KeepsOneNicIfAnotherDoesNotWork) {
  Job job({.nics = 2, .link_timeout = "1"});
  controls.unplugged_nic = 1;
  job.run([&](Pe& pe) {
    EXPECT_EQ(pe.kernel_state.ibgda->nic_count, 1U);
    pe.put_word(0, 3, 1);
    pe.quiet();
    EXPECT_EQ(*job.pe(1).at(0), 3);
  });
  EXPECT_NE(job.log().find("each PE uses one NIC, as several do not work on PE 0: software_nic_b"),
            std::string::npos)
      << job.log();
}

TEST(Start, ConnectsThoughDatagramsAreLost) {
  Job job({.qps_per_pe = "1"});
  controls.datagrams_per_loss = 4;
  job.run([&](Pe& pe) { EXPECT_NE(pe.qp(0, 1), nullptr); });
}

TEST(Start, FitsAPartitionedFabricWhoseAddressLookupsTimeOut) {
  Job job({.qps_per_pe = "1",
           .other_settings = {{"NVSHMEM_IB_PKEY_INDEX", "1"},
                              {"NVSHMEM_IB_TIMEOUT", "21"},
                              {"NVSHMEM_IB_RETRY_CNT", "5"}}});
  controls.partition = 1;
  controls.lookups_time_out = true;
  job.run([](Pe&) {
    EXPECT_EQ(controls.ack_timeout, 21);
    EXPECT_EQ(controls.retry_count, 5);
  });
}

TEST(Start, RefusesToLetTheGpuRingADoorbellThatItCannotMap) {
  Job job({.handler = "gpu", .doorbell_maps = false});
  expect_fallback(job, "the GPU cannot map the NIC's doorbell");
}

TEST(Start, RefusesKernelsThatWereCompiledWithoutIt) {
  Job job({.pe_without_code = 1});
  expect_fallback(job, "on PE 1: a file of the program was compiled without it");
}

TEST(Start, ChoosesWhoRings) {
  struct Choice {
    const char* handler;
    bool doorbell_maps;
    bool gpu_rings;
  };
  for (const Choice choice : {Choice{"auto", true, true}, Choice{"auto", false, false},
                              Choice{"gpu", true, true}, Choice{"cpu", true, false}}) {
    Job job({.handler = choice.handler, .doorbell_maps = choice.doorbell_maps});
    job.run([&](Pe& pe) {
      EXPECT_EQ(pe.qp(0, 0)->doorbell != nullptr, choice.gpu_rings);
      EXPECT_EQ(pe.ibgda->description().ends_with("they ring the doorbells"), choice.gpu_rings);
      pe.put_word(0, 3, 1);
      pe.quiet();
      EXPECT_EQ(*job.pe(1).at(0), 3);
    });
    EXPECT_EQ(job.log(), "");
  }
}

TEST(Start, ServesMemoryThatReturnsWithAnotherSize) {
  Job job;
  job.run_any([&](Pe& pe) {
    for (const size_t bytes : {64, 512, 32}) {
      const isomem_region region{0, bytes, pe.at(0), ISOMEM_MEMORY_HOST};
      pe.attach(region);
      pe.put_word(bytes - 8, bytes, pe.next);
      pe.quiet();
      job.barrier();
      EXPECT_EQ(*pe.at<uint64_t>(bytes - 8), bytes);
      pe.ibgda->detach(region);
    }
    EXPECT_EQ(pe.proxied, 0);
    pe.put_word(0, 1, pe.next);
    EXPECT_EQ(pe.proxied, 1);
  });
}

}  // namespace
}  // namespace ibgda_test
