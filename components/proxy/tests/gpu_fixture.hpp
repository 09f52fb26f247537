// A GoogleTest fixture with two PEs whose heaps are on one real GPU.
#pragma once

#include <cuda_runtime.h>

#include <condition_variable>
#include <isomem/core/rma/route.hpp>
#include <isomem/support/cuda/driver.hpp>

#include "configs.hpp"
#include "gpu_kernels.hpp"

namespace isomem::proxy::test {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw Error(ISOMEM_ERROR_INTERNAL, cudaGetErrorString(result));
}

class ProxyOnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    check(cudaSetDevice(0));
    ISOMEM_CU(cuCtxGetCurrent, &context_);
    report_queue_ = static_cast<isomem_report_queue*>(pinned(sizeof *report_queue_));
    // A kernel that is stuck sees this and traps, which fails the test.
    watchdog_ = std::jthread([this](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, stop, timeout_, [] { return false; });
      core::store_relaxed(&report_queue_->abort, uint64_t{1});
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
    cluster_.emplace(Config{.capabilities = kLikeTcp, .device_heap = true}, [&](Cluster& self) {
      self.plugin = plugin;
      self.fabric.max_message_bytes = 64 << 10;
      self.cuda_context = context_;
      self.allocate_device_heap = heap_on_vmm;
    });
    for (const int32_t rank : {0, 1}) states_[rank] = upload(pe(rank).kernel_state);
  }
  const isomem_state* upload(isomem_state state) {
    state.heap_offsets = on_gpu(2, state.heap_offsets);
    state.report_queue = report_queue_;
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

  std::chrono::seconds timeout_{5};
  CUcontext context_ = nullptr;
  isomem_report_queue* report_queue_ = nullptr;
  std::jthread watchdog_;
  std::optional<Cluster> cluster_;
  const isomem_state* states_[2] = {};
};

inline int run_tests_if_there_is_a_gpu(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::puts("skipped: there is no GPU");
    return 77;
  }
  return RUN_ALL_TESTS();
}

}  // namespace isomem::proxy::test
