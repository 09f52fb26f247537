// Tests the calls that NVSHMEM 3.9.1 adds for kernels, and the collective launch with attributes.
#include <vector>

#include "gpu_job.cuh"

namespace isomem::tests {
namespace {

constexpr int kInvalid = NVSHMEMX_ERROR_INVALID_VALUE;
constexpr uint32_t kBatch = NVSHMEMX_REGION_HINT_BATCH_RMA;

__device__ int failed_line;

#define CHECK(condition) check(condition, __LINE__)
__device__ void check(bool holds, int line) {
  if (!holds) atomicCAS(&failed_line, 0, line);
}

void expect_kernels_passed() {
  EXPECT_CUDA(cudaGetLastError());
  EXPECT_CUDA(cudaDeviceSynchronize());
  int line = -1;
  const int none = 0;
  EXPECT_CUDA(cudaMemcpyFromSymbol(&line, failed_line, sizeof line));
  EXPECT_CUDA(cudaMemcpyToSymbol(failed_line, &none, sizeof none));
  EXPECT_EQ(line, 0) << "a kernel's check on that line";
  nvshmem_barrier_all();
}

template <class T>
T* zeroed(size_t count) {
  return static_cast<T*>(nvshmem_calloc(count, sizeof(T)));
}

// Regions.

__device__ int is_active(uint32_t hints) {
  int active = -1;
  CHECK(nvshmemx_region_is_active(hints, &active) == 0);
  return active;
}

__global__ void use_regions(bool leaves_one_open) {
  __shared__ nvshmemx_region_handle_t of_first_thread;
  const bool is_first = threadIdx.x + threadIdx.y == 0;
  nvshmemx_region_attrs_t attributes = NVSHMEMX_REGION_ATTRS_INITIALIZER;
  nvshmemx_region_handle_t plain = 0;
  nvshmemx_region_handle_t batch = 0;
  int unused = 0;
  CHECK(is_active(0) == 0);
  CHECK(nvshmemx_region_is_active(0, nullptr) == kInvalid);
  CHECK(nvshmemx_region_is_active(2, &unused) == kInvalid);
  CHECK(nvshmemx_region_start_block(is_first ? nullptr : &plain, nullptr) == kInvalid);
  attributes.hints = 2;
  CHECK(nvshmemx_region_start_block(&plain, &attributes) == kInvalid);

  CHECK(nvshmemx_region_start_block(&plain, nullptr) == 0);
  if (is_first) of_first_thread = plain;
  CHECK(is_active(0) == 1 && is_active(kBatch) == 0);
  CHECK(nvshmemx_region_start_block(&batch, nullptr) == kInvalid);
  CHECK(plain == of_first_thread);
  CHECK(nvshmemx_region_stop_block(plain) == 0);
  CHECK(nvshmemx_region_stop_block(plain) == kInvalid);
  CHECK(is_active(0) == 0);

  attributes.hints = kBatch;
  CHECK(nvshmemx_region_start_block(&batch, &attributes) == 0);
  CHECK(nvshmemx_region_stop_block(plain) == kInvalid);
  CHECK(is_active(0) == 1 && is_active(kBatch) == 1);
  if (!leaves_one_open) CHECK(nvshmemx_region_stop_block(batch) == 0);
}

__global__ void find_no_region() { CHECK(is_active(0) == 0); }

TEST(Regions, EachBlockHasItsOwnWhateverEarlierOnesHaveLeft) {
  nvshmemx_region_handle_t on_host = 0;
  EXPECT_EQ(nvshmemx_region_start(&on_host, nullptr), 0);
  for (const dim3 grid : {dim3(1), dim3(1), dim3(40, 20, 10), dim3(40, 20, 10)}) {
    use_regions<<<grid, dim3(35, 3)>>>(true);
  }
  find_no_region<<<1000, 32>>>();
  EXPECT_EQ(nvshmemx_region_stop(on_host), 0);
  expect_kernels_passed();
}

TEST(Regions, AGraphReplaysThem) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  EXPECT_CUDA(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  use_regions<<<200, 64, 0, cudaStreamPerThread>>>(false);
  EXPECT_CUDA(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  EXPECT_CUDA(cudaGraphInstantiate(&replay, graph, 0));
  for (int round = 0; round < 3; ++round) EXPECT_CUDA(cudaGraphLaunch(replay, cudaStreamPerThread));
  expect_kernels_passed();
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

// Counted signals and shared memory for TMA.

constexpr int kBlocks = 4;
constexpr int kInts = 256;  // For each block.
constexpr size_t kBytes = kInts * sizeof(int);

__device__ int value_from(int pe, unsigned index) { return 100000 * (pe + 1) + index; }

__device__ void check_inbox(const int* inbox) {
  for (unsigned at = threadIdx.x; at < kBlocks * kInts; at += blockDim.x) {
    CHECK(inbox[at] == value_from(next_pe(-1), at));
  }
}

// Block 0 waits while the others may not have sent yet. All fit on the GPU at once.
__global__ void exchange_counted(int* inbox, int* outbox, uint64_t* counter, uint64_t start) {
  const unsigned first = blockIdx.x * kInts;
  outbox[first + threadIdx.x] = value_from(nvshmem_my_pe(), first + threadIdx.x);
  CHECK(nvshmemx_putmem_signal_counted_nbi_block(inbox + first, outbox + first, kBytes, counter,
                                                 next_pe()) == 0);
  if (blockIdx.x != 0) return;
  nvshmemx_signal_counted_wait_until(counter, start + kBlocks * kBytes);
  check_inbox(inbox);
  CHECK(nvshmemx_signal_counted_load(counter) == start + kBlocks * kBytes);
}

__global__ void reset(uint64_t* counter) { nvshmemx_signal_counted_reset(counter); }

TEST(CountedSignals, CountTheBytesThatHaveLanded) {
  auto* const counter = zeroed<uint64_t>(1);
  for (const uint64_t start : {uint64_t{0}, 0 - kBytes}) {
    int* const inbox = zeroed<int>(2 * kBlocks * kInts);
    nvshmem_uint64_p(counter, start, nvshmem_my_pe());
    nvshmem_barrier_all();
    exchange_counted<<<kBlocks, kInts>>>(inbox, inbox + kBlocks * kInts, counter, start);
    nvshmemx_quiet_on_stream(nullptr);
    expect_kernels_passed();
    EXPECT_EQ(read(counter), start + kBlocks * kBytes);
    if (start == 0) {
      nvshmemx_signal_counted_reset(counter);
    } else {
      reset<<<1, 1>>>(counter);
    }
    EXPECT_EQ(read(counter), 0U);
    nvshmem_free(inbox);
  }
  nvshmem_free(counter);
}

__global__ void put_badly(char* heap, uint64_t* unshared) {
  auto* const counter = reinterpret_cast<uint64_t*>(heap + 256);
  const struct {
    char* dest;
    size_t bytes;
    uint64_t* counter;
  } puts[] = {{heap + 8, 16, counter},
              {heap, 24, counter},
              {heap, 16, counter + 1},
              {heap, 272, counter},
              {heap, 16, unshared}};
  for (const auto& put : puts) {
    CHECK(nvshmemx_putmem_signal_counted_nbi_block(put.dest, heap + 512, put.bytes, put.counter,
                                                   next_pe()) == kInvalid);
  }
}

TEST(CountedSignals, ABadPutMovesNothing) {
  char* const heap = zeroed<char>(1024);
  uint64_t* unshared = nullptr;
  EXPECT_CUDA(cudaMalloc(&unshared, sizeof *unshared));
  EXPECT_CUDA(cudaMemset(heap + 512, 1, 512));
  put_badly<<<1, 64>>>(heap, unshared);
  nvshmemx_quiet_on_stream(nullptr);
  expect_kernels_passed();
  std::vector<char> seen(512, 2);
  EXPECT_CUDA(cudaMemcpy(seen.data(), heap, seen.size(), cudaMemcpyDefault));
  EXPECT_EQ(seen, std::vector<char>(512));
  cudaFree(unshared);
  nvshmem_free(heap);
}

__global__ void put_from_lent_memory(int* inbox, uint64_t* counter) {
  alignas(16) extern __shared__ int lent[];
  CHECK(nvshmemx_ask_smem(NVSHMEMX_SMEM_RECOMMENDED) == 65536);
  CHECK(nvshmemx_ask_smem(NVSHMEMX_SMEM_BARRIERS_ONLY) == 1152);
  const int lent_bytes = nvshmemx_ask_smem(NVSHMEMX_SMEM_MINIMUM);
  CHECK(lent_bytes == 32768);
  nvshmemx_give_smem(lent, lent_bytes);
  const unsigned first = blockIdx.x * kInts;
  lent[threadIdx.x] = value_from(nvshmem_my_pe(), first + threadIdx.x);
  if (blockIdx.x % 2 == 0) {
    nvshmemx_putmem_nbi_block(inbox + first, lent, kBytes, next_pe());
  } else {
    CHECK(nvshmemx_putmem_signal_counted_nbi_block(inbox + first, lent, kBytes, counter,
                                                   next_pe()) == 0);
  }
  nvshmemx_flush_block();
  lent[threadIdx.x] = -1;
  __syncthreads();
  nvshmemx_release_smem();
}

__global__ void check_delivery(const int* inbox) { check_inbox(inbox); }

TEST(SharedMemory, ABlockPutsFromWhatItHasLent) {
  int* const inbox = zeroed<int>(kBlocks * kInts);
  auto* const counter = zeroed<uint64_t>(1);
  put_from_lent_memory<<<kBlocks, kInts, nvshmemx_ask_smem(NVSHMEMX_SMEM_MINIMUM)>>>(inbox,
                                                                                     counter);
  nvshmemx_barrier_all_on_stream(nullptr);
  check_delivery<<<1, 64>>>(inbox);
  expect_kernels_passed();
  EXPECT_EQ(read(counter), kBlocks / 2 * kBytes);
  nvshmem_free(counter);
  nvshmem_free(inbox);
}

// Launches, and the new teams.

struct LaunchFacts {
  unsigned blocks, threads, shared_bytes, cluster_blocks;
};

__global__ void describe_launch(LaunchFacts* facts) {
  if (blockIdx.x + threadIdx.x != 0) return;
  *facts = {gridDim.x, blockDim.x, 0, 1};
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(facts->shared_bytes));
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(facts->cluster_blocks));
#endif
}

class Launch : public testing::Test {
 protected:
  ~Launch() override { nvshmem_free(facts_); }

  int launch(unsigned blocks, std::vector<cudaLaunchAttribute> attributes,
             cudaStream_t stream = nullptr) {
    if (stream == nullptr) {
      EXPECT_CUDA(cudaMemset(facts_, 0, sizeof *facts_));
    }
    const nvshmemx_collective_launch_attr_t launch{{blocks != 0 ? dim3(blocks) : dim3(0, 0, 0),
                                                    dim3(96), 64, stream, attributes.data(),
                                                    static_cast<unsigned>(attributes.size())}};
    void* arguments[] = {&facts_};
    return nvshmemx_collective_launch_attr(&launch, reinterpret_cast<void*>(describe_launch),
                                           arguments);
  }

  // A kernel cannot tell how it was launched, but a captured launch shows its attributes.
  int is_cooperative(const std::vector<cudaLaunchAttribute>& attributes) {
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT_EQ(launch(2, attributes, stream), 0);
    EXPECT_CUDA(cudaStreamEndCapture(stream, &graph));
    cudaGraphNode_t node = nullptr;
    size_t nodes = 1;
    cudaLaunchAttributeValue value{};
    EXPECT_CUDA(cudaGraphGetNodes(graph, &node, &nodes));
    EXPECT_CUDA(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeCooperative, &value));
    EXPECT_CUDA(cudaGraphDestroy(graph));
    EXPECT_CUDA(cudaStreamDestroy(stream));
    return value.cooperative;
  }

  LaunchFacts* facts_ = zeroed<LaunchFacts>(1);
};

TEST_F(Launch, IsCooperativeUnlessTheCallerSaysOtherwise) {
  EXPECT_EQ(launch(3, {}), 0);
  const LaunchFacts facts = read(facts_);
  EXPECT_EQ(std::tuple(facts.blocks, facts.threads, facts.shared_bytes), std::tuple(3U, 96U, 64U));
  EXPECT_EQ(is_cooperative({}), 1);
  for (const int wanted : {0, 1}) {
    cudaLaunchAttribute cooperative{cudaLaunchAttributeCooperative};
    cooperative.val.cooperative = wanted;
    EXPECT_EQ(is_cooperative({cooperative}), wanted);
  }
  EXPECT_EQ(launch(1000000, {}), NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED);
  EXPECT_EQ(read(facts_).blocks, 0U);
}

TEST_F(Launch, PassesAClusterOnAndFitsAGridOfZeroToIt) {
  cudaFuncAttributes compiled{};
  EXPECT_CUDA(cudaFuncGetAttributes(&compiled, describe_launch));
  if (compiled.ptxVersion < 90) GTEST_SKIP() << "clusters need sm_90";
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {2, 1, 1};
  for (const unsigned blocks : {4U, 0U}) {
    EXPECT_EQ(launch(blocks, {cluster}), 0);
    const LaunchFacts facts = read(facts_);
    EXPECT_EQ(facts.cluster_blocks, 2U);
    EXPECT_TRUE(blocks != 0 ? facts.blocks == blocks : facts.blocks > 4) << facts.blocks;
  }
}

__global__ void sum_on_new_teams(int* sums) {
  const nvshmem_team_t team = NVSHMEM_TEAM_MC_SHARED + static_cast<int>(blockIdx.x);
  const int size = nvshmem_team_n_pes(team);
  CHECK(size == nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED));
  if (threadIdx.x == 0) sums[team] = team * (nvshmem_team_my_pe(team) + 1);
  CHECK(nvshmemx_int_sum_reduce_block(team, sums + team, sums + team, 1) == 0);
  CHECK(sums[team] == team * size * (size + 1) / 2);
}

TEST(Teams, TheNewOnesRunCollectivesAtOnce) {
  int* const sums = zeroed<int>(NVSHMEM_TEAMS_MIN);
  sum_on_new_teams<<<3, 64>>>(sums);
  expect_kernels_passed();
  nvshmem_free(sums);
}

TEST(DeviceId, ANestedInitMayNameOnlyTheGpuInUse) {
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  EXPECT_CUDA(cudaGetDevice(&attributes.args.cuda_device_id));
  ASSERT_EQ(nvshmemx_init_attr(0, &attributes), 0);
  nvshmem_finalize();
  ++attributes.args.cuda_device_id;
  EXPECT_EQ(nvshmemx_init_attr(0, &attributes), NVSHMEMX_ERROR_GPU_NOT_SELECTED);
}

}  // namespace
}  // namespace isomem::tests

int main(int argc, char** argv) { return isomem::tests::run_on_gpu(argc, argv); }
