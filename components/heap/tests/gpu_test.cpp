// Tests the backings that use CUDA, with PEs as processes. The parent never initializes the driver,
// because CUDA does not survive a fork.
#include <chrono>
#include <isomem/support/cuda/context.hpp>

#include "footprint.hpp"
#include "process_job.hpp"

namespace isomem::heap {
namespace {

using support::device_pointer;

// store(address, value) writes a word. spin(address, nanoseconds) waits that long for a flag.
constexpr const char* kKernels = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry store(.param .u64 address, .param .u64 value) {
  .reg .u64 %a, %v;
  ld.param.u64 %a, [address];
  ld.param.u64 %v, [value];
  st.relaxed.sys.u64 [%a], %v;
  ret;
}
.visible .entry spin(.param .u64 address, .param .u64 nanoseconds) {
  .reg .u64 %a, %flag, %now, %end;
  .reg .pred %clear, %early, %again;
  ld.param.u64 %a, [address];
  ld.param.u64 %end, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
poll:
  ld.acquire.sys.u64 %flag, [%a];
  mov.u64 %now, %globaltimer;
  setp.eq.u64 %clear, %flag, 0;
  setp.lt.u64 %early, %now, %end;
  and.pred %again, %clear, %early;
  @%again bra poll;
  ret;
}
)";

// One PE's GPU. Its context is current only during the test's own calls, so the heap must make it
// current by itself.
class GpuPe {
 public:
  explicit GpuPe(const isomem_job& job) : world_(*job.world) {
    int gpus = 0;
    CUdevice device = 0;
    ISOMEM_CU(cuInit, 0);
    ISOMEM_CU(cuDeviceGetCount, &gpus);
    ISOMEM_CU(cuDeviceGet, &device, world_.rank % gpus);
    ISOMEM_CU(cuDevicePrimaryCtxRetain, &context, device);
    const support::ContextScope scope(context);
    CUmodule module = nullptr;
    ISOMEM_CU(cuModuleLoadData, &module, kKernels);
    ISOMEM_CU(cuModuleGetFunction, &store, module, "store");
    ISOMEM_CU(cuModuleGetFunction, &spin, module, "spin");
    ISOMEM_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  }

  void launch(CUfunction kernel, void* address, uint64_t value) const {
    const support::ContextScope scope(context);
    void* arguments[] = {&address, &value};
    ISOMEM_CU(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
  }

  // Collective. A kernel writes a word to the next PE, and each PE checks the word that it
  // received.
  void expect_ring(const TestHeap& heap, uint64_t offset) const {
    const support::ContextScope scope(context);
    const int32_t next = (world_.rank + 1) % world_.count;
    launch(store, heap.at(offset, next), offset + next + 1);
    ISOMEM_CU(cuStreamSynchronize, stream);
    barrier(world_);
    uint64_t word = 0;
    ISOMEM_CU(cuMemcpy, device_pointer(&word), device_pointer(heap.at(offset, world_.rank)), 8);
    EXPECT_EQ(word, offset + world_.rank + 1);
    barrier(world_);
  }

  // Collective.
  size_t free_bytes() const {
    const support::ContextScope scope(context);
    size_t free = 0;
    size_t total = 0;
    barrier(world_);
    ISOMEM_CU(cuMemGetInfo, &free, &total);
    barrier(world_);
    return free;
  }

  CUcontext context = nullptr;
  CUfunction store = nullptr;
  CUfunction spin = nullptr;
  CUstream stream = nullptr;

 private:
  const isomem_group& world_;
};

void on_gpus(const std::function<void(const isomem_job&, const GpuPe&)>& body) {
  ProcessJob(3).run([&](const isomem_job& job) { body(job, GpuPe(job)); });
}

TEST(GpuHeap, GrowsAtACommonAddressAndCopiesAsOneRange) {
  for (const int32_t memory : {ISOMEM_MEMORY_DEVICE, ISOMEM_MEMORY_HOST}) {
    on_gpus([&](const isomem_job& job, const GpuPe& gpu) {
      barrier(*job.world);
      const auto start = std::chrono::steady_clock::now();
      TestHeap heap(job, {.memory = memory, .max_bytes = 128 * kGiB, .cuda_context = gpu.context});
      char* small = heap.allocate(8);
      const std::chrono::duration<double, std::milli> took =
          std::chrono::steady_clock::now() - start;
      if (job.world->rank == 0) {
        std::printf("%s: made and first used in %.2f ms\n", heap.layout.description, took.count());
      }
      for (char* base : support::allgather(heap.world, small)) {
        EXPECT_EQ(static_cast<void*>(base), static_cast<void*>(small));
      }
      gpu.expect_ring(heap, 0);

      const uint64_t bytes = memory == ISOMEM_MEMORY_DEVICE ? 4 * kGiB + kMiB : 20 * kMiB;
      const uint64_t large = heap.offset(heap.allocate(bytes));
      gpu.expect_ring(heap, large + bytes - 8);

      const support::ContextScope scope(gpu.context);
      const int32_t next = (job.world->rank + 1) % job.world->count;
      const std::vector<char> sent(8 * kMiB, 7);
      std::vector<char> found(sent.size());
      ISOMEM_CU(cuMemcpy, device_pointer(heap.at(large, next)), device_pointer(sent.data()),
                sent.size());
      ISOMEM_CU(cuCtxSynchronize);
      barrier(heap.world);
      ISOMEM_CU(cuMemcpy, device_pointer(found.data()), device_pointer(small + large), sent.size());
      EXPECT_TRUE(found == sent);
      barrier(heap.world);
    });
  }
}

TEST(GpuHeap, GrowsWhileAKernelRuns) {
  for (const int32_t memory : {ISOMEM_MEMORY_DEVICE, ISOMEM_MEMORY_HOST}) {
    on_gpus([&](const isomem_job& job, const GpuPe& gpu) {
      const support::ContextScope scope(gpu.context);
      TestHeap heap(job, {.memory = memory, .cuda_context = gpu.context});
      void* flag = nullptr;
      ISOMEM_CU(cuMemHostAlloc, &flag, 8, CU_MEMHOSTALLOC_DEVICEMAP);
      *static_cast<uint64_t*>(flag) = 0;
      gpu.launch(gpu.spin, flag, 5'000'000'000);
      heap.allocate(8);
      heap.allocate(30 * kMiB);
      EXPECT_EQ(ISOMEM_CU_TRY(cuStreamQuery, gpu.stream), CUDA_ERROR_NOT_READY)
          << heap.layout.description << " waited for the kernel";
      __atomic_store_n(static_cast<uint64_t*>(flag), 1, __ATOMIC_RELEASE);
      gpu.expect_ring(heap, 30 * kMiB);
    });
  }
}

TEST(GpuHeap, SurvivesExhaustion) {
  on_gpus([](const isomem_job& job, const GpuPe& gpu) {
    constexpr uint64_t kTooMuch = 1000 * kGiB;
    isomem_heap_config config{
        .memory = ISOMEM_MEMORY_DEVICE, .max_bytes = kTooMuch, .cuda_context = gpu.context};
    TestHeap heap(job, config);
    expect_error(failure_of([&] { heap.allocate(kTooMuch); }), ISOMEM_ERROR_OUT_OF_MEMORY,
                 {fmt::format("cannot allocate {} bytes", kTooMuch), "the GPU has"});
    gpu.expect_ring(heap, heap.offset(heap.allocate(8)));
    config.fixed_size = 1;
    expect_error(failure_of([&] { const TestHeap fixed(job, config); }), ISOMEM_ERROR_OUT_OF_MEMORY,
                 {"NVSHMEM_SYMMETRIC_SIZE", "the GPU has"});
  });
}

TEST(GpuHeap, EveryKindWorksAndLeaksNothing) {
  on_gpus([](const isomem_job& job, const GpuPe& gpu) {
    const auto use_every_kind = [&] {
      for (int32_t kind = 0; kind < 8; ++kind) {
        TestHeap heap(job, {.memory = kind & 1,
                            .fixed_size = kind & 2,
                            .max_bytes = 16 * kMiB,
                            .pool = kind & 4,
                            .cuda_context = gpu.context});
        SCOPED_TRACE(heap.layout.description);
        if ((kind & 4) != 0) {
          for (const uint64_t offset : {0, 8, 4 << 20}) heap.commit(heap.world, offset, 8);
        } else {
          heap.allocate(5 * kMiB);
        }
        gpu.expect_ring(heap, 0);
        gpu.expect_ring(heap, 4 * kMiB + 64);
      }
    };
    use_every_kind();
    const size_t free_before = gpu.free_bytes();
    const Footprint before = Footprint::now();
    for (int cycle = 0; cycle < 5; ++cycle) use_every_kind();
    EXPECT_GE(gpu.free_bytes() + 8 * kMiB, free_before);  // A leak of a step in each cycle: 30 MiB.
    EXPECT_EQ(Footprint::now(), before);
  });
}

bool has_gpu() {
  if (fork() == 0) _exit(failure_of([] { ISOMEM_CU(cuInit, 0); }).status());
  int status = -1;
  wait(&status);
  return status == 0;
}

}  // namespace
}  // namespace isomem::heap

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (isomem::heap::has_gpu()) return RUN_ALL_TESTS();
  std::puts("skipped: there is no usable GPU");
  return 77;
}
