// Jobs that connect each QP on its first use.
#include <set>

#include "job.hpp"

namespace ibgda_test {
namespace {

// With five PEs, PE 0's trial has connected only the host's QPs to PEs 1 and 2.
const Options kLazy{.pes = 5, .qps_per_pe = "1", .is_eager = false};

TEST(FirstUse, ConnectsOnlyTheQpThatAKernelAsksFor) {
  Job job(kLazy);
  job.run_any([&](Pe& pe) {
    pe.attach_heap();
    ASSERT_FALSE(pe.ibgda->add_queue(pe.world));
    if (pe.rank != 0) return;
    for (const uint32_t queue : {0, 1}) {
      const auto put = [&](uint64_t value) {
        pe.submit(
            {ISOMEM_REQUEST_PUT_VALUE, 0, 8, 0, 3, core::address_of(pe.at(0)), value, 0, queue});
        pe.quiet();
        EXPECT_EQ(*job.pe(3).at<uint64_t>(0), value);
      };
      ASSERT_EQ(pe.qp(queue, 3), nullptr);
      put(1);
      await([&] { return pe.qp(queue, 3) != nullptr; });
      put(2);
      EXPECT_EQ(pe.proxied.exchange(0), 1);
      for (const int other : {1, 2, 4}) EXPECT_EQ(pe.qp(queue, other), nullptr);
    }
  });
}

// As when the program's next launch holds the driver's lock until this kernel has finished.
TEST(FirstUse, AKernelFinishesWhileTheHostCanMakeNoCudaCall) {
  Job job(kLazy);
  job.run([&](Pe& pe) {
    const std::lock_guard lock(pe.cuda);
    for (uint64_t round = 1; round <= 3; ++round) {
      pe.put_word(0, round, 3);
      pe.submit(pe.atomic(ISOMEM_ATOMIC_ADD, 8, 8, 1, 0, 3, ISOMEM_REQUEST_ORDERED));
      EXPECT_EQ(*job.pe(3).at<uint64_t>(0), round);
      EXPECT_EQ(*job.pe(3).at<uint64_t>(8), round);
    }
    EXPECT_EQ(pe.submit(pe.atomic(ISOMEM_ATOMIC_COMPARE_SWAP, 8, 8, 7, 3, 3)), 3U);
    EXPECT_EQ(pe.submit(pe.atomic(ISOMEM_ATOMIC_XOR, 8, 8, 1, 0, 3)), 7U);
    pe.quiet();
    EXPECT_EQ(*job.pe(3).at<uint64_t>(8), 6U);
    EXPECT_EQ(pe.proxied, 3) << "no atomic may go through the proxy";
    EXPECT_EQ(pe.qp(0, 3), nullptr);
  });
}

TEST(FirstUse, AtomicsMeetOnOneWordWhileTheirQpsAreConnected) {
  for (const bool has_gpu : {true, false}) {
    Options options = kLazy;
    options.has_gpu = has_gpu;
    Job job(options);
    std::set<uint64_t> fetched;
    job.run_any([&](Pe& pe) {
      pe.attach_heap();
      in_parallel(3, [&](int) {
        for (int count = 0; count < 20; ++count) {
          const uint64_t old = pe.submit(pe.atomic(ISOMEM_ATOMIC_ADD, 8, 0, 1, 0, 0));
          const std::lock_guard lock(job.mutex);
          fetched.insert(old);
        }
      });
      EXPECT_EQ(pe.proxied, 0);
    });
    EXPECT_EQ(fetched.size(), 5U * 3 * 20);
  }
}

TEST(FirstUse, AnAtomicToAPeThatIsGoneFailsAndTheOthersGoOn) {
  Options options = kLazy;
  options.link_timeout = "1";
  Job job(options);
  job.run([&](Pe& pe) {
    job.pe(3).ibgda.reset();
    EXPECT_THROW(pe.submit(pe.atomic(ISOMEM_ATOMIC_ADD, 8, 0, 1, 0, 3)), support::Error);
    ASSERT_EQ(job.failures().size(), 1U);
    EXPECT_NE(job.failures()[0].find("cannot connect to PE 3"), std::string::npos)
        << job.failures()[0];
    await([&] {
      return job.log().find("requests to PE 3, as IBGDA could not") != std::string::npos;
    });
    pe.resume();
    pe.submit(pe.atomic(ISOMEM_ATOMIC_ADD, 8, 0, 1, 0, 4));
    EXPECT_EQ(*job.pe(4).at(0), 1);
  });
}

// The link timeout is longer than the test may take.
TEST(FirstUse, FinalizingDoesNotWaitForAPeerThatHasDoneSoAlready) {
  Options options = kLazy;
  options.link_timeout = "86400";
  Job job(options);
  job.run([&](Pe& pe) {
    job.pe(3).ibgda.reset();
    const uint64_t sent = controls.datagrams;
    pe.put_word(0, 1, 3);
    await([&] { return controls.datagrams > sent + 4; });
  });
  EXPECT_EQ(job.log(), "");
}

}  // namespace
}  // namespace ibgda_test
