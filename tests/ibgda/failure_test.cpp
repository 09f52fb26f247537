// What happens when a QP fails: the report, the caller's buffers, and going on without that PE.
#include <algorithm>
#include <future>
#include <span>

#include "job.hpp"

namespace ibgda_test {
namespace {

using namespace std::chrono_literals;

class Failure : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(RungBy, Failure, ::testing::Values("gpu", "cpu"),
                         [](const auto& which) { return which.param; });

void host_quiet(Pe& pe) { pe.ibgda->execute(core::ordering_request(ISOMEM_REQUEST_QUIET)); }

void await_report(Job& job) {
  await([&] { return !job.failures().empty(); });
}

void expect_failure(Job& job, Pe& pe, const std::string& cause) {
  await_report(job);
  EXPECT_THROW(pe.quiet(), support::Error);
  EXPECT_THROW(host_quiet(pe), support::Error);
  ASSERT_EQ(job.failures().size(), 1U);
  EXPECT_NE(job.failures()[0].find("software_nic:1 GID 0, to PE 1, " + cause), std::string::npos)
      << job.failures()[0];
}

TEST_P(Failure, OfTheFirstWqeIsReportedThoughNobodyWaitsForIt) {
  Job job({.handler = GetParam()});
  job.run([&](Pe& pe) {
    job.pe(1).ibgda->detach(job.pe(1).regions()[0]);
    pe.put_word(8000, 1, 1);
    pe.put_word(0, 1, 1);
    for (int later = 0; later < 5; ++later) pe.put_word(8000, 2, 1);
    expect_failure(job, pe, "a write failed: remote access error (syndrome 0x13");
  });
}

TEST_P(Failure, OfAPeerThatIsGoneIsReported) {
  Job job({.handler = GetParam()});
  job.run([&](Pe& pe) {
    job.pe(1).ibgda.reset();
    pe.submit(pe.atomic(ISOMEM_ATOMIC_ADD, 8, 0, 1, 0, 1, 0));
    expect_failure(job, pe, "an atomic failed: the peer's NIC does not answer");
  });
}

// Starts `call` while a QP is paused. It must not return before that QP runs again.
template <class Call>
std::future<void> expect_to_wait_for_paused_qp(Job& job, Call call) {
  std::future<void> result = std::async(std::launch::async, call);
  await_report(job);
  EXPECT_EQ(result.wait_for(50ms), std::future_status::timeout);
  controls.paused_qpn = 0;
  return result;
}

TEST_P(Failure, OfAnotherPeDoesNotEndAHostCall) {
  Job job({.pes = 3, .handler = GetParam(), .qps_per_pe = "1", .has_gpu = false});
  job.run([&](Pe& pe) {
    std::memset(job.pe(2).at(1000), 7, 100);
    controls.paused_qpn = pe.qp(0, 2)->qpn;
    job.pe(1).ibgda.reset();
    pe.put_word(0, 1, 1);
    expect_to_wait_for_paused_qp(job, [&] {
      pe.get(pe.at(0), 1000, 100, 2, ISOMEM_REQUEST_BLOCKING);
    }).get();
    EXPECT_EQ(*pe.at(99), 7);
  });
}

TEST_P(Failure, EndsOneHostQuietAfterItsOtherQpsAndThenTheRestGoOn) {
  for (const bool has_gpu : {false, true}) {
    Job job({.pes = 3, .handler = GetParam(), .qps_per_pe = "1", .has_gpu = has_gpu});
    job.run([&](Pe& pe) {
      std::memset(job.pe(2).at(1000), 7, 100);
      controls.paused_qpn = pe.qp(0, 2)->qpn;
      job.pe(1).ibgda.reset();
      pe.put_word(0, 1, 1);
      pe.get(pe.at(0), 1000, 100, 2);
      std::future<void> quiet = expect_to_wait_for_paused_qp(job, [&] { host_quiet(pe); });
      EXPECT_THROW(quiet.get(), support::Error);
      EXPECT_EQ(*pe.at(99), 7) << "the get must not land after the quiet has returned";

      pe.resume();
      EXPECT_THROW(pe.put_word(0, 2, 1), support::Error);
      pe.put_word(0, 3, 2);
      pe.quiet();
      EXPECT_EQ(*job.pe(2).at(0), 3);
      host_quiet(pe);
    });
  }
}

// The SQ is short, so that some threads are waiting for room when the QP fails.
TEST_P(Failure, EndsEveryHostCallOnItsQpAndFreesTheirBounceBuffers) {
  Job job({.pes = 3, .handler = GetParam(), .depth = "2", .qps_per_pe = "1", .has_gpu = false});
  job.run([&](Pe& pe) {
    job.pe(1).ibgda.reset();
    in_parallel(6, [&](int thread) {
      uint64_t word = 0;
      const isomem_request swap = pe.atomic(ISOMEM_ATOMIC_SWAP, 8, 8 * thread, 1, 0, 1);
      EXPECT_THROW(
          thread % 2 == 0 ? pe.get(&word, 0, 8, 1, ISOMEM_REQUEST_BLOCKING) : void(pe.submit(swap)),
          support::Error);
    });
    EXPECT_EQ(job.failures().size(), 1U);
    EXPECT_EQ(std::ranges::count(pe.host_state.ibgda->bounce_locks, 1U), 0);
    pe.resume();
    pe.put_word(0, 3, 2);
    pe.quiet();
    EXPECT_EQ(*job.pe(2).at(0), 3);
  });
}

// The first NIC's stripes fail, while the second NIC still has to write its own into the buffer.
TEST_P(Failure, OfOneNicsQpEndsAStripedGetOnlyAfterTheOthers) {
  Job job({.handler = GetParam(), .qps_per_pe = "1", .nics = 2, .has_gpu = false});
  job.run([&](Pe& pe) {
    job.pe(1).ibgda->detach(job.pe(1).regions()[0]);
    controls.paused_qpn = pe.qp(1, 1)->qpn;
    pe.put_word(0, 1, 1);
    std::future<void> get = expect_to_wait_for_paused_qp(
        job, [&] { pe.get(pe.at(20480), 20480, 4 * 4096 + 100, 1, ISOMEM_REQUEST_BLOCKING); });
    EXPECT_THROW(get.get(), support::Error);
  });
}

// The kernel's put has completed, but its next quiet would still post a flush read to the dead PE.
TEST_P(Failure, OfAnIdlePeerDoesNotHoldUpAKernelsQuietAfterResume) {
  Job job({.pes = 3, .handler = GetParam()});
  job.run([&](Pe& pe) {
    pe.put_word(0, 1, 1);
    host_quiet(pe);
    job.pe(1).ibgda.reset();
    pe.ibgda->retire_peer(1);
    pe.put_word(0, 3, 2);
    pe.quiet();
    EXPECT_EQ(*job.pe(2).at(0), 3);
  });
  EXPECT_TRUE(job.failures().empty());
}

}  // namespace
}  // namespace ibgda_test
