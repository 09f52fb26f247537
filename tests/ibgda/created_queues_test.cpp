// The queues that a program creates: they exist on all PEs or on none, and they do not wait for
// each other.
#include <set>

#include "job.hpp"

namespace ibgda_test {
namespace {

void put_on(Pe& pe, uint32_t queue, size_t offset, uint64_t value, int target, uint8_t flags = 0) {
  pe.submit({ISOMEM_REQUEST_PUT_VALUE, flags, 8, 0, target, core::address_of(pe.at(offset)), value,
             0, queue});
}

class Created : public ::testing::TestWithParam<const char*> {
 protected:
  // On PE 0, with two created queues.
  void run(const std::function<void(Pe&)>& body) {
    job.run_any([&](Pe& pe) {
      pe.attach_heap();
      for (int queue = 0; queue < 2; ++queue) ASSERT_FALSE(pe.ibgda->add_queue(pe.world));
      if (pe.rank == 0) body(pe);
    });
  }
  uint64_t word(int pe, size_t offset) { return *job.pe(pe).at<uint64_t>(offset); }

  Job job{{.pes = 3, .handler = GetParam(), .qps_per_pe = "1"}};
};
INSTANTIATE_TEST_SUITE_P(RungBy, Created, ::testing::Values("gpu", "cpu"),
                         [](const auto& which) { return which.param; });

TEST_P(Created, EachHasItsOwnQueuePairToEveryPe) {
  run([&](Pe& pe) {
    const isomem_ibgda_state& table = *pe.kernel_state.ibgda;
    ASSERT_EQ(table.created_count, 2U);
    for (const uint32_t queue : {1, 2}) {
      for (const int target : {0, 1, 2}) {
        const isomem_ibgda_qp& qp = *pe.qp(queue, target);
        EXPECT_EQ(qp.doorbell != nullptr, GetParam() == std::string("gpu"));
        EXPECT_EQ(qp.next_index, ISOMEM_IBGDA_FIRST_WQE_INDEX);
        put_on(pe, queue, 8 * queue, 10 + queue, target);
        EXPECT_EQ(qp.next_index, ISOMEM_IBGDA_FIRST_WQE_INDEX + 1);
        EXPECT_EQ(pe.qp(0, target)->next_index, ISOMEM_IBGDA_FIRST_WQE_INDEX);
      }
    }
    pe.quiet();
    for (const int target : {0, 1, 2}) {
      EXPECT_EQ(word(target, 8), 11U);
      EXPECT_EQ(word(target, 16), 12U);
    }
  });
}

// A quiet that waited for the paused QP would fail after a minute.
TEST_P(Created, AQuietWaitsOnlyForItsOwnPeAndQueue) {
  run([&](Pe& pe) {
    uint64_t value = 0;
    for (const uint32_t paused : {0, 1}) {
      controls.paused_qpn = pe.qp(paused, 1)->qpn;
      put_on(pe, paused, 0, paused + 1, 1);
      const std::pair<int, uint32_t> scopes[] = {
          {1, 2}, {1, 1 - paused}, {2, paused}, {2, ISOMEM_ALL_QUEUES}, {ISOMEM_ALL_PES, 2}};
      for (const auto& [scope_pe, scope_queue] : scopes) {
        const int target = scope_pe == ISOMEM_ALL_PES ? 1 : scope_pe;
        const uint32_t queue = scope_queue == ISOMEM_ALL_QUEUES ? 1 : scope_queue;
        put_on(pe, queue, 8, ++value, target);
        pe.submit(core::ordering_request(ISOMEM_REQUEST_FENCE, scope_pe, scope_queue));
        put_on(pe, queue, 16, value, target, ISOMEM_REQUEST_ORDERED);
        pe.quiet(scope_pe, scope_queue);
        EXPECT_EQ(word(target, 8), value);
        EXPECT_EQ(word(target, 16), value);
      }
      EXPECT_EQ(word(1, 0), paused);
      controls.paused_qpn = 0;
      pe.quiet();
      EXPECT_EQ(word(1, 0), paused + 1)
          << "a quiet of some QPs must not make the next full quiet free";
    }
  });
}

TEST_P(Created, HostsQuietCoversWhatKernelsLeftOnThem) {
  run([&](Pe& pe) {
    for (uint64_t round = 1; round < 20; ++round) {
      put_on(pe, 1 + round % 2, 0, round, 1);
      pe.ibgda->execute(core::ordering_request(ISOMEM_REQUEST_QUIET));
      ASSERT_EQ(word(1, 0), round);
    }
  });
}

TEST_P(Created, AFailedRequestOnOneIsReported) {
  run([&](Pe& pe) {
    job.pe(1).ibgda->detach(job.pe(1).regions()[0]);
    put_on(pe, 2, 0, 1, 1);
    await([&] {
      return !job.failures().empty() &&
             job.failures()[0].find("to PE 1, a write") != std::string::npos;
    });
  });
}

TEST_P(Created, MoreCanBeMadeWhileKernelsUseTheOthers) {
  job.run_any([&](Pe& pe) {
    pe.attach_heap();
    std::atomic<uint32_t> newest = ISOMEM_DEFAULT_QUEUE;
    std::atomic<uint32_t> last_used = ISOMEM_ALL_QUEUES;
    const std::jthread kernel([&](const std::stop_token& stop) {
      for (uint64_t round = 1; !stop.stop_requested(); ++round) {
        const uint32_t queue = newest;
        put_on(pe, queue, 0, round, pe.next);
        pe.quiet();
        EXPECT_EQ(word(pe.next, 0), round);
        last_used = queue;
      }
    });
    for (int32_t queue = 1; queue <= 4; ++queue) {
      EXPECT_FALSE(pe.ibgda->add_queue(pe.world));
      newest = queue;
      await([&] { return last_used == newest; });
    }
  });
}

TEST(Creation, UnwindsOnEveryPeWhicheverCallFailsOnOne) {
  std::set<std::string> calls;
  for (int nth = 1;; ++nth) {
    const char* failed = nullptr;
    Job job({.qps_per_pe = "1"});
    job.run_any([&](Pe& pe) {
      pe.attach_heap();
      EXPECT_FALSE(pe.ibgda->add_queue(pe.world));
      const int objects = controls.live_objects;
      job.barrier();
      soft_nic::calls_until_failure = pe.rank == 1 ? nth : 0;
      const std::string refusal = pe.ibgda->add_queue(pe.world).value_or("");
      soft_nic::calls_until_failure = 0;
      if (pe.rank == 1) failed = std::exchange(soft_nic::failed_call, nullptr);
      job.barrier();
      const int32_t count = failed == nullptr ? 2 : 1;
      EXPECT_EQ(refusal.substr(0, 9), failed == nullptr ? "" : "on PE 1: ") << nth;
      EXPECT_EQ(pe.kernel_state.ibgda->created_count, static_cast<uint32_t>(count));
      // The peers' ends of the connections go soon afterwards.
      await([&] { return (controls.live_objects == objects) == (failed != nullptr); });
      put_on(pe, count, 0, 5, pe.next);
      pe.quiet();
      EXPECT_EQ(*job.pe(pe.next).at(0), 5);
    });
    if (failed == nullptr) break;
    calls.insert(failed);
  }
  EXPECT_EQ(calls, (std::set<std::string>{"ibv_modify_qp", "mlx5dv_create_cq", "mlx5dv_create_qp",
                                          "mlx5dv_init_obj"}));
}

}  // namespace
}  // namespace ibgda_test
