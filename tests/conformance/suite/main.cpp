// Every PE runs every test. PE 0 prints as GoogleTest does; the others print only their failures.
#include <gtest/gtest.h>

#include <cstdio>

#include "harness/job.hpp"
#include "harness/platform.hpp"

namespace conformance {
namespace {

class FailurePrinter : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override { test_ = &test; }

  void OnTestPartResult(const testing::TestPartResult& part) override {
    if (!part.failed()) return;
    std::printf("PE %d failed in %s.%s, at %s:%d: %s\n", my_pe(), test_->test_suite_name(),
                test_->name(), part.file_name() != nullptr ? part.file_name() : "unknown",
                part.line_number(), part.message());
    std::fflush(stdout);
  }

  const testing::TestInfo* test_ = nullptr;
};

// Every PE fails if any has failed. GoogleTest's summary on PE 0 covers only that PE.
int agree_on_status(int mine) {
  const Bytes all = from_all_pes(Bytes(1, mine != 0));
  int status = 0;
  for (int pe = 0; pe < pe_count(); ++pe) {
    if (all[pe] != 0 && my_pe() == 0) std::printf("[  FAILED  ] on PE %d\n", pe);
    status |= all[pe];
  }
  return status;
}

}  // namespace

void fail(const std::string& message) {
  ADD_FAILURE() << "on PE " << my_pe() << " of " << pe_count() << ": " << message;
}

}  // namespace conformance

int main(int argc, char** argv) {
  using namespace conformance;
  GTEST_FLAG_SET(filter, "-Full*");
  testing::InitGoogleTest(&argc, argv);
  if (const std::string obstacle = platform::start(); !obstacle.empty()) {
    std::printf("skipped: %s\n", obstacle.c_str());
    return 77;
  }
  if (my_pe() != 0) {
    testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new FailurePrinter);
  }
  int status = RUN_ALL_TESTS();
  if (testing::UnitTest::GetInstance()->test_to_run_count() == 0) {
    std::puts("the filter matches no test");
    status = 1;
  }
  status = agree_on_status(status);
  std::fflush(stdout);
  nvshmem_finalize();
  return status;
}
