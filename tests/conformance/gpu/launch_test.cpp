// Tests of nvshmemx_collective_launch.
#include <cuda_runtime.h>

#include "gpu/kernels.hpp"
#include "suite/common.hpp"

namespace conformance {
namespace {

class CollectiveLaunch : public testing::Test {
 protected:
  CollectiveLaunch() {
    EXPECT_EQ(nvshmemx_collective_launch_query_gridsize(rendezvous_kernel(), block_, arguments_, 0,
                                                        &largest_),
              0);
  }

  int launch(dim3 grid) {
    write_bytes(state_, Bytes(sizeof(Rendezvous)));
    nvshmem_barrier_all();
    const int status =
        nvshmemx_collective_launch(rendezvous_kernel(), grid, block_, arguments_, 0, nullptr);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    return status;
  }

  void expect_blocks_met(uint64_t blocks) const {
    const uint64_t message = blocks > 0 ? peer(-1) + 1 : 0;
    EXPECT_EQ(read_bytes(state_, sizeof(Rendezvous)),
              pack({blocks, blocks, message, message}, sizeof(unsigned)));
  }

  const Symmetric memory_ = allocate_symmetric(sizeof(Rendezvous));
  void* state_ = memory_.get();
  void* arguments_[1] = {&state_};
  const dim3 block_{512};
  int largest_ = 0;
};

TEST_F(CollectiveLaunch, RunsTheGridThatWasAskedFor) {
  EXPECT_EQ(launch({3}), 0);
  expect_blocks_met(3);
}

TEST_F(CollectiveLaunch, AZeroGridIsTheLargestThatIsResidentAtOnce) {
  EXPECT_GT(largest_, 0);
  EXPECT_EQ(launch({0, 0, 0}), 0);
  expect_blocks_met(largest_);
}

TEST_F(CollectiveLaunch, AGridTooLargeOnOnePeFailsOnAll) {
  const CapturedErrors errors;
  EXPECT_NE(launch({my_pe() == 0 ? 1U << 20 : 1U}), 0);
  expect_blocks_met(0);
}

}  // namespace
}  // namespace conformance
