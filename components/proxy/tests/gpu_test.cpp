// The ring and the copy engine on a real GPU, and the rate at which a kernel's requests go through.
#include <cuda_runtime.h>

#include <condition_variable>
#include <isomem/core/rma/route.hpp>
#include <isomem/support/cuda/driver.hpp>

#include "discard_transport.hpp"
#include "gpu_kernels.hpp"
#include "shapes.hpp"

namespace isomem::proxy::test {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw Error(ISOMEM_ERROR_INTERNAL, cudaGetErrorString(result));
}

template <class Body>
double seconds_of(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  check(cudaDeviceSynchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Gpu : public ::testing::Test {
 protected:
  void SetUp() override {
    check(cudaSetDevice(0));
    ISOMEM_CU(cuCtxGetCurrent, &context_);
    watch_ = static_cast<isomem_watch*>(pinned(sizeof *watch_));
    // A kernel that is stuck sees this and traps, which fails the test.
    watchdog_ = std::jthread([this](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, stop, patience_, [] { return false; });
      core::store_relaxed(&watch_->abort, uint64_t{1});
    });
  }

  void TearDown() override { EXPECT_EQ(cluster_ ? pe(0).failures() + pe(1).failures() : "", ""); }

  // These last until the process ends.
  static void* pinned(size_t bytes) {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes));
    std::memset(memory, 0, bytes);
    return memory;
  }
  template <class T = char>
  static T* on_gpu(size_t count, const T* initial = nullptr) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    check(initial != nullptr ? cudaMemcpy(memory, initial, count * sizeof(T), cudaMemcpyDefault)
                             : cudaMemset(memory, 0, count * sizeof(T)));
    check(cudaDeviceSynchronize());
    return static_cast<T*>(memory);
  }
  static char* heap_on_vmm() {
    constexpr size_t kBytes = 2 << 20;
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory = 0;
    CUdeviceptr heap = 0;
    ISOMEM_CU(cuMemCreate, &memory, kBytes, &properties, 0);
    ISOMEM_CU(cuMemAddressReserve, &heap, kBytes, 0, 0, 0);
    ISOMEM_CU(cuMemMap, heap, kBytes, 0, memory, 0);
    ISOMEM_CU(cuMemSetAccess, heap, kBytes, &access, 1);
    check(cudaMemset(pointer_to(heap), 0, kBytes));
    check(cudaDeviceSynchronize());
    return pointer_to(heap);
  }
  static uint64_t read(const uint64_t* word) {
    uint64_t value = 0;
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDefault));
    return value;
  }

  void start(const isomem_transport_plugin* plugin = Fabric::plugin()) {
    cluster_.reset();
    cluster_.emplace(Shape{.capabilities = kLikeTcp, .device_heap = true}, [&](Cluster& self) {
      self.plugin = plugin;
      self.fabric.max_message_bytes = 64 << 10;
      self.cuda_context = context_;
      self.allocate_device_heap = heap_on_vmm;
    });
    for (const int32_t rank : {0, 1}) states_[rank] = upload(pe(rank).kernel_state);
  }
  const isomem_state* upload(isomem_state state) {
    state.heap_offsets = on_gpu(2, state.heap_offsets);
    state.watch = watch_;
    state.report_tickets = on_gpu<uint64_t>(1);
    return on_gpu(1, &state);
  }
  Pe& pe(int32_t rank) { return (*cluster_)[rank]; }
  uint64_t* first_word(int32_t rank) { return reinterpret_cast<uint64_t*>(pe(rank).heap); }

  // PE 1's kernel fills the GPU and waits for puts, which come once `meanwhile` has begun.
  void expect_put_to_reach_waiting_kernel(const std::function<void()>& meanwhile) {
    start();
    launch_waiting(states_[1], first_word(1));
    const std::jthread sender([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      for (const uint64_t bytes : {3, 64, 5000, 100000}) pe(0).put(8, pe(0).heap, bytes, 1);
      pe(0).put_word(pe(0).heap, 1, 1, kOrdered);
    });
    meanwhile();
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }

  std::chrono::seconds patience_{5};
  CUcontext context_ = nullptr;
  isomem_watch* watch_ = nullptr;
  std::jthread watchdog_;
  std::optional<Cluster> cluster_;
  const isomem_state* states_[2] = {};
};

TEST_F(Gpu, EveryKindOfLocalOperandMakesARoundTrip) {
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

TEST_F(Gpu, AtomicsArriveWhileAKernelFillsTheGpuAndWaitsForThem) {
  start();
  auto* sum = on_gpu<uint64_t>(1);
  const uint64_t threads = launch_counting(states_[0], first_word(1), sum);
  EXPECT_EQ(read(sum), threads * (threads - 1) / 2);
  EXPECT_EQ(read(first_word(1)), threads);
}

TEST_F(Gpu, AFlagLandsAfterItsPayload) {
  constexpr uint32_t kRounds = 40;
  start();
  auto* faults = on_gpu<uint64_t>(1);
  for (const uint32_t words : {3, 1000, 20000}) {
    for (const int32_t rank : {0, 1}) check(cudaMemset(first_word(rank), 0, sizeof(uint64_t)));
    const double seconds =
        seconds_of([&] { launch_ping_pong(states_[0], states_[1], words, kRounds, faults); });
    std::printf("round trip of %5u words: %7.1f us\n", words, seconds / kRounds * 1e6);
    EXPECT_EQ(read(faults), 0) << words << " words";
  }
}

TEST_F(Gpu, AHostQuietCoversAFinishedKernel) {
  start();
  constexpr uint32_t kWords = 32768;
  launch_flood(states_[0], {16, 256, kWords / (16 * 256), 1, kWords, false});
  check(cudaDeviceSynchronize());
  pe(0).order(ISOMEM_REQUEST_QUIET);
  std::vector<uint64_t> words(kWords);
  check(cudaMemcpy(words.data(), pe(1).heap, kWords * sizeof(uint64_t), cudaMemcpyDefault));
  for (uint32_t at = 0; at < kWords; ++at) ASSERT_EQ(words[at], at);
}

TEST_F(Gpu, CopiesPassAProgramThatIsBlockedInAPageableCopy) {
  const uint64_t* word = on_gpu<uint64_t>(1);
  expect_put_to_reach_waiting_kernel([&] {
    uint64_t value = 0;
    check(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDefault));
  });
}

TEST_F(Gpu, CopiesPassAProgramThatIsBlockedInCudaFree) {
  char* memory = on_gpu(4 << 20);
  expect_put_to_reach_waiting_kernel([&] { check(cudaFree(memory)); });
}

TEST_F(Gpu, CopiesPassThoseOfManyStreamsThatWaitForAKernel) {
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

class GpuSpeed : public Gpu {
 protected:
  GpuSpeed() { patience_ *= 10; }

  static constexpr Flood kFlood{32, 256, 512, 1, 32768, true};
  static constexpr uint64_t kPuts = uint64_t{kFlood.blocks} * kFlood.threads * kFlood.puts_each;

  // The best of three, in millions of requests a second.
  template <class Run>
  static double rate_of(const char* what, Run run) {
    double best = 0;
    for (int trial = 0; trial < 3; ++trial) best = std::max(best, kPuts / seconds_of(run) / 1e6);
    std::printf("%-46s %7.1f M/s\n", what, best);
    return best;
  }

  template <uint64_t kCapabilities>
  double rate_into_discard(const char* what, uint32_t stride_words) {
    using Discard = DiscardTransport<kCapabilities>;
    start(Discard::plugin());
    Flood flood = kFlood;
    flood.stride_words = stride_words;
    Discard::bytes_discarded = 0;
    const double rate = rate_of(what, [&] { launch_flood(states_[0], flood); });
    cluster_.reset();
    EXPECT_GE(Discard::bytes_discarded, 2.9 * kPuts * sizeof(uint64_t));
    return rate;
  }
};

TEST_F(GpuSpeed, FiftyMillionPutsASecondReachATransport) {
  {
    const isomem_services unused{};
    const std::unique_ptr<Device> device = open_cuda_device(context_, unused);
    RingReader reader(*device);
    const isomem_state* state = upload({.abi_version = 1, .ring = reader.device_half()});
    rate_of("floor: the ring alone", [&] {
      Flood flood = kFlood;
      flood.flushes = false;
      launch_flood(state, flood);
      const uint64_t end = reader.taken() + kPuts;
      while (reader.taken() < end && core::load_relaxed(&watch_->abort) == 0) {
        ValueRun run;
        reader.take_run(run);
        reader.release_slots();
      }
    });
  }
  constexpr uint64_t kNic = kLikeNic | ISOMEM_TRANSPORT_DEVICE_MEMORY;
  EXPECT_GE(rate_into_discard<kLikeTcp>("in messages, adjacent words", 1), 50);
  EXPECT_GE(rate_into_discard<kLikeTcp>("in messages, scattered words", 3), 50);
  EXPECT_GE(rate_into_discard<kNic>("as a NIC's puts, adjacent words", 1), 50);
  EXPECT_GE(rate_into_discard<kNic>("as a NIC's puts, scattered words", 3), 50);
}

TEST_F(GpuSpeed, AQuietWithNothingOutstandingBeatsATripToTheProxy) {
  start(DiscardTransport<kLikeTcp>::plugin());
  const auto time = [&](const char* what, const isomem_request& request) {
    constexpr uint32_t kTimes = 10000;
    launch_repeated(states_[0], request, 1);
    const double each = seconds_of([&] { launch_repeated(states_[0], request, kTimes); }) / kTimes;
    std::printf("%-46s %7.2f us\n", what, each * 1e6);
    return each;
  };
  const uint64_t word = address_of(pe(0).heap);
  const double quiet =
      time("one thread: quiet, nothing outstanding", core::ordering_request(ISOMEM_REQUEST_QUIET));
  time("one thread: fetch-add by the copy engine",
       {ISOMEM_REQUEST_ATOMIC, kBlocking, 8, ISOMEM_ATOMIC_ADD, 0, word, 1});
  time("one thread: put of a value", {ISOMEM_REQUEST_PUT_VALUE, 0, 8, 0, 1, word});
  EXPECT_LT(2 * quiet, time("one thread: to the proxy and back",
                            core::ordering_request(ISOMEM_REQUEST_FLUSH)));
}

}  // namespace
}  // namespace isomem::proxy::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::puts("skipped: there is no GPU");
    return 77;
  }
  return RUN_ALL_TESTS();
}
