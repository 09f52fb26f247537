// Which queue each handle from nvshmemx_qp_create stands for.
#include "created_queues.hpp"

#include <gtest/gtest.h>

#include <isomem/support/error.hpp>
#include <isomem/testing/thread_job.hpp>

namespace isomem::runtime {
namespace {

using Handles = std::vector<int32_t>;

// Makes each call on two PEs whose NICs have room for `nic_queues`, and returns the log.
std::string expect_handles(int nic_queues, const std::vector<Handles>& calls) {
  testing::ThreadJob threads(2);
  threads.run([&](const isomem_job& job) {
    const isomem_state state{.my_pe = job.world->rank, .n_pes = 2};
    const isomem_proxy_config config{.size = sizeof config, .job = &job, .host_state = &state};
    isomem_proxy* proxy = nullptr;
    support::check(isomem_proxy_create, &config, &proxy);
    int asked = 0;
    CreatedQueues queues(*job.services, proxy, [&](const isomem_group&) {
      return ++asked > nic_queues ? "on PE 1: it is full" : "";
    });
    for (const Handles& expected : calls) {
      Handles handles(expected.size(), -1);
      queues.create(*job.world, handles);
      EXPECT_EQ(handles, expected);
    }
    EXPECT_LE(asked, nic_queues + 1) << "a NIC that has refused is not asked again";
    isomem_proxy_destroy(proxy);
  });
  return threads.log();
}

TEST(CreatedQueues, AreTheDefaultQueueIfTheNicHasNoOther) {
  const std::string log = expect_handles(0, {Handles(2, ISOMEM_DEFAULT_QUEUE)});
  EXPECT_NE(log.find("2 of 2 new queue pair handles share the default queue"), log.npos) << log;
}

TEST(CreatedQueues, ShareEarlierQueuesOnceTheNicRefuses) {
  const std::string log = expect_handles(2, {{1}, {2, 1}, {2}});
  EXPECT_NE(log.find("share earlier queues, as the NIC has no more on PE 1: "), log.npos) << log;
}

TEST(CreatedQueues, ShareTheQueuesInTurnBeyondTheLimit) {
  Handles first(253);
  std::iota(first.begin(), first.end(), 1);
  const std::string log = expect_handles(1000, {first, {254, 1, 2}, {3}});
  EXPECT_NE(log.find("2 of 3 new queue pair handles share earlier queues, as a job can create 254"),
            log.npos)
      << log;
}

}  // namespace
}  // namespace isomem::runtime
