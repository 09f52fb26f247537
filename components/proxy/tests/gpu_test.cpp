// The ring and the copy engine on a real GPU.
#include "gpu_fixture.hpp"

namespace isomem::proxy::test {
namespace {

TEST_F(ProxyOnGpu, EveryKindOfLocalOperandMakesARoundTrip) {
  start();
  void* managed = nullptr;
  check(cudaMallocManaged(&managed, kMaxOperandBytes + 8));
  const std::tuple<const char*, Operand, void*> operands[] = {
      {"shared", Operand::kShared, nullptr},
      {"local", Operand::kLocal, nullptr},
      {"heap", Operand::kGiven, pe(0).heap + kRegionBytes - 16},
      {"cudaMalloc", Operand::kGiven, on_gpu(kMaxOperandBytes + 8)},
      {"pinned", Operand::kGiven, pinned(kMaxOperandBytes + 8)},
      {"managed", Operand::kGiven, managed}};
  auto* faults = on_gpu<uint64_t>(1);
  for (const auto& [name, kind, given] : operands) {
    for (const uint32_t bytes : {1U, 8U, 63U, 65U, 512U, 513U, 2048U, kMaxOperandBytes - 1}) {
      launch_round_trip(states_[0], kind, static_cast<char*>(given), bytes, faults);
      ASSERT_EQ(read(faults), 0) << bytes << " bytes of " << name << " memory";
    }
  }
}

TEST_F(ProxyOnGpu, AtomicsArriveWhileAKernelFillsTheGpuAndWaitsForThem) {
  start();
  auto* sum = on_gpu<uint64_t>(1);
  const uint64_t threads = launch_counting(states_[0], first_word(1), sum);
  EXPECT_EQ(read(sum), threads * (threads - 1) / 2);
  EXPECT_EQ(read(first_word(1)), threads);
}

TEST_F(ProxyOnGpu, AFlagLandsAfterItsPayload) {
  constexpr uint32_t kRounds = 40;
  start();
  auto* faults = on_gpu<uint64_t>(1);
  for (const uint32_t words : {3, 1000, 20000}) {
    for (const int32_t rank : {0, 1}) check(cudaMemset(first_word(rank), 0, sizeof(uint64_t)));
    launch_ping_pong(states_[0], states_[1], words, kRounds, faults);
    EXPECT_EQ(read(faults), 0) << words << " words";
  }
}

TEST_F(ProxyOnGpu, AHostQuietCoversAFinishedKernel) {
  start();
  constexpr uint32_t kWords = 32768;
  launch_flood(states_[0], {16, 256, kWords / (16 * 256), 1, kWords, false});
  check(cudaDeviceSynchronize());
  pe(0).order(ISOMEM_REQUEST_QUIET);
  std::vector<uint64_t> words(kWords);
  check(cudaMemcpy(words.data(), pe(1).heap, kWords * sizeof(uint64_t), cudaMemcpyDefault));
  for (uint32_t at = 0; at < kWords; ++at) ASSERT_EQ(words[at], at);
}

TEST_F(ProxyOnGpu, CopiesPassAProgramThatIsBlockedInAPageableCopy) {
  const uint64_t* word = on_gpu<uint64_t>(1);
  expect_put_to_reach_waiting_kernel([&] {
    uint64_t value = 0;
    check(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDefault));
  });
}

TEST_F(ProxyOnGpu, CopiesPassAProgramThatIsBlockedInCudaFree) {
  char* memory = on_gpu(4 << 20);
  expect_put_to_reach_waiting_kernel([&] { check(cudaFree(memory)); });
}

TEST_F(ProxyOnGpu, CopiesPassThoseOfManyStreamsThatWaitForAKernel) {
  constexpr size_t kBytes = 1 << 20;
  void* host = pinned(kBytes);
  char* device = on_gpu(kBytes);
  std::vector<cudaStream_t> streams(40);
  for (cudaStream_t& stream : streams) check(cudaStreamCreate(&stream));
  expect_put_to_reach_waiting_kernel([&] {
    for (size_t at = 0; at < streams.size(); ++at) {
      const size_t bytes = at % 2 == 0 ? kBytes : 8;
      check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyDefault, streams[at]));
      check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, streams[at]));
    }
  });
}

}  // namespace
}  // namespace isomem::proxy::test

int main(int argc, char** argv) {
  return isomem::proxy::test::run_tests_if_there_is_a_gpu(argc, argv);
}
