// Tests host calls as the only barrier between a cudaMemset and a peer's signal, and beside kernels
// that spin until after the call. Kernels are loaded eagerly, so that no launch waits for one that
// spins.
#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "gpu_job.cuh"

namespace isomem::tests {
namespace {

__global__ void signal_next(uint64_t* signal) {
  nvshmemx_signal_op(signal, 1, NVSHMEM_SIGNAL_SET, next_pe());
}

__global__ void spin(const volatile int* released) {
  while (*released == 0) __nanosleep(1000);
}

__global__ void release(int* released) { *released = 1; }

__global__ void delay(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) continue;
}

class QueuedWork : public testing::Test {
 protected:
  QueuedWork() {
    EXPECT_CUDA(cudaStreamCreateWithFlags(&other_, cudaStreamNonBlocking));
    for (cudaStream_t& stream : blocking_) EXPECT_CUDA(cudaStreamCreate(&stream));
    EXPECT_CUDA(cudaMallocHost(&released_, sizeof *released_));
    *released_ = 0;
  }
  ~QueuedWork() override {
    EXPECT_CUDA(cudaDeviceSynchronize());
    for (cudaStream_t stream : {other_, blocking_[0], blocking_[1]}) cudaStreamDestroy(stream);
    cudaFreeHost(released_);
    nvshmem_free(signal_);
  }

  // The signal is sent on a stream that does not wait for the memset's.
  int lost_signals(int rounds, const std::function<void()>& clear,
                   const std::function<void()>& meet) {
    int lost = 0;
    for (int round = 0; round < rounds; ++round) {
      clear();
      meet();
      signal_next<<<1, 1, 0, other_>>>(signal_);
      EXPECT_CUDA(cudaDeviceSynchronize());
      nvshmem_barrier_all();
      lost += read(signal_) != 1 ? 1 : 0;
    }
    return lost;
  }

  // One PE's memset is late, so that a call that does not wait for it is sure to lose the signal.
  std::function<void()> late_memset(cudaStream_t stream, long long cycles = 1000000) {
    return [=] {
      if (nvshmem_my_pe() == 0) delay<<<1, 1, 0, stream>>>(cycles);
      EXPECT_CUDA(cudaMemsetAsync(signal_, 0, sizeof *signal_, stream));
    };
  }

  static void allocate_and_free() { nvshmem_free(nvshmem_malloc(8)); }

  void meet_beside_kernel(cudaStream_t stream) {
    for (int round = 0; round < 20; ++round) nvshmem_barrier_all();
    allocate_and_free();
    EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  }

  void release_and_wait() {
    __atomic_store_n(released_, 1, __ATOMIC_RELEASE);
    EXPECT_CUDA(cudaDeviceSynchronize());
  }

  uint64_t* signal_ = static_cast<uint64_t*>(nvshmem_calloc(1, sizeof(uint64_t)));
  int* released_ = nullptr;
  cudaStream_t other_ = nullptr;
  cudaStream_t blocking_[2] = {};
};

TEST_F(QueuedWork, EachKindOfCallCoversAMemsetOnTheDefaultStreams) {
  constexpr int kRounds = 4;
  std::vector<void*> blocks;
  std::vector<nvshmem_team_t> teams;
  const auto expect_covered = [&](const char* call, const std::function<void()>& meet) {
    for (cudaStream_t stream : {cudaStreamLegacy, cudaStreamPerThread}) {
      EXPECT_EQ(lost_signals(kRounds, late_memset(stream), meet), 0) << call << " on " << stream;
    }
  };
  expect_covered("barrier", [] { nvshmem_barrier_all(); });
  expect_covered("sync", [] { nvshmem_team_sync(NVSHMEM_TEAM_WORLD); });
  expect_covered("barrier_for", [] { EXPECT_EQ(isomem_barrier_for(NVSHMEM_TEAM_WORLD, 30), 0); });
  expect_covered("malloc", [&] { blocks.push_back(nvshmem_malloc(8)); });
  expect_covered("free", [&] {
    nvshmem_free(blocks.back());
    blocks.pop_back();
  });
  expect_covered("split", [&] {
    EXPECT_EQ(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, nvshmem_n_pes(), nullptr, 0,
                                         &teams.emplace_back()),
              0);
  });
  for (const nvshmem_team_t team : teams) nvshmem_team_destroy(team);
}

// NVSHMEM covers a memset on these streams if it is late by some microseconds, but not by 200.
TEST_F(QueuedWork, AllocationsAndBarriersCoverAMemsetOnAnyStream) {
  cudaStream_t non_blocking = nullptr;
  EXPECT_CUDA(cudaStreamCreateWithFlags(&non_blocking, cudaStreamNonBlocking));
  for (cudaStream_t stream : {cudaStreamLegacy, blocking_[0], non_blocking}) {
    const auto clear = [&] { EXPECT_CUDA(cudaMemsetAsync(signal_, 0, sizeof *signal_, stream)); };
    EXPECT_EQ(lost_signals(30, clear, allocate_and_free), 0) << stream;
    EXPECT_EQ(lost_signals(30, clear, [] { nvshmem_barrier_all(); }), 0) << stream;
    EXPECT_EQ(lost_signals(30, late_memset(stream, 12000), [] { nvshmem_barrier_all(); }), 0)
        << stream;
  }
  cudaStreamDestroy(non_blocking);
}

// No earlier test of this process may capture: the program's very first capture must be safe too.
TEST_F(QueuedWork, BarriersLeaveAnotherThreadsCapturesValid) {
  nvshmem_team_t alone = NVSHMEM_TEAM_INVALID;
  nvshmem_team_t all = NVSHMEM_TEAM_INVALID;
  ASSERT_EQ(nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, 1, nullptr, 0, &alone, nullptr, 0, &all), 0);
  std::atomic<bool> is_done{false};
  std::thread capturing([&] {
    for (int round = 0; round < 2000; ++round) {
      cudaGraph_t graph = nullptr;
      EXPECT_CUDA(cudaStreamBeginCapture(blocking_[0], cudaStreamCaptureModeGlobal));
      release<<<1, 1, 0, blocking_[0]>>>(released_);
      EXPECT_CUDA(cudaStreamEndCapture(blocking_[0], &graph));
      cudaGraphDestroy(graph);
    }
    is_done = true;
  });
  while (!is_done) EXPECT_EQ(nvshmem_barrier(alone), 0);
  capturing.join();
  EXPECT_EQ(lost_signals(4, late_memset(cudaStreamLegacy), [] { nvshmem_barrier_all(); }), 0);
  nvshmem_team_destroy(alone);
  nvshmem_team_destroy(all);
}

// The tests above need the full timeout. Those below make it expire, and so shorten it.

TEST_F(QueuedWork, BarriersPassASpinningKernelAndThenCoverAMemsetAgain) {
  spin<<<1, 1>>>(released_);
  meet_beside_kernel(nullptr);
  release_and_wait();
  const auto clear = [&] { EXPECT_CUDA(cudaMemset(signal_, 0, sizeof *signal_)); };
  EXPECT_EQ(lost_signals(10, clear, [] { nvshmem_barrier_all(); }), 0);
}

TEST_F(QueuedWork, BarriersDoNotJoinBlockingStreams) {
  spin<<<1, 1, 0, blocking_[0]>>>(released_);
  meet_beside_kernel(blocking_[0]);
  release<<<1, 1, 0, blocking_[1]>>>(released_);
  EXPECT_CUDA(cudaDeviceSynchronize());
}

TEST_F(QueuedWork, BarriersPassAKernelThatFillsTheGpu) {
  spin<<<4096, 1024>>>(released_);
  meet_beside_kernel(nullptr);
  release_and_wait();
}

TEST_F(QueuedWork, BarriersLeaveCapturesValid) {
  for (cudaStream_t stream : {other_, cudaStreamPerThread, blocking_[0]}) {
    EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    release<<<1, 1, 0, stream>>>(released_);
    nvshmem_barrier_all();
    nvshmem_sync_all();
    cudaGraph_t graph = nullptr;
    size_t nodes = 0;
    EXPECT_CUDA(cudaStreamEndCapture(stream, &graph));
    EXPECT_CUDA(cudaGraphGetNodes(graph, nullptr, &nodes));
    EXPECT_EQ(nodes, 1U);
    cudaGraphDestroy(graph);
  }
  const auto clear = [&] { EXPECT_CUDA(cudaMemset(signal_, 0, sizeof *signal_)); };
  EXPECT_EQ(lost_signals(10, clear, [] { nvshmem_barrier_all(); }), 0);
}

}  // namespace
}  // namespace isomem::tests

int main(int argc, char** argv) { return isomem::tests::run_on_gpu(argc, argv); }
