// Tests registered buffers, multicast addresses and the choice of a GPU through the public API, on
// a real driver or on the model. On a real driver, the library's kernels run the atomics and the
// collectives.
#include <gtest/gtest.h>
#include <nvshmem_host.h>

#include "vmm_buffer.hpp"

namespace isomem::nvlink {
namespace {

using support::device_pointer;

int next_pe(int distance) {
  return (nvshmem_my_pe() + distance + nvshmem_n_pes()) % nvshmem_n_pes();
}

CUmemAllocationHandleType handle_type() {
  return nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) > nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE)
             ? CU_MEM_HANDLE_TYPE_FABRIC
             : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
}

std::vector<int> read_ints(const void* from, size_t count) {
  std::vector<int> values(count);
  ISOMEM_CU(cuMemcpy, device_pointer(values.data()), device_pointer(from), count * sizeof(int));
  return values;
}

// The values span the boundary between the buffer's first two allocations.
void expect_usable(char* mapped, const VmmBuffer& buffer) {
  constexpr size_t kCount = 20000;
  constexpr size_t kStart = kPage - kCount * sizeof(int) / 2;
  auto* const values = reinterpret_cast<int*>(mapped + kStart);
  const int pes = nvshmem_n_pes();
  nvshmem_int_put(values, std::vector(kCount, nvshmem_my_pe() + 1).data(), kCount, next_pe(1));
  nvshmem_barrier_all();
  EXPECT_TRUE(read_ints(buffer.get() + kStart, kCount) == std::vector(kCount, next_pe(-1) + 1));

  EXPECT_EQ(nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, values, values, kCount), 0);
  const int total = pes * (pes + 1) / 2;
  EXPECT_TRUE(read_ints(buffer.get() + kStart, kCount) == std::vector(kCount, total));
  nvshmem_barrier_all();
  EXPECT_EQ(nvshmem_int_atomic_fetch_add(values, 5, next_pe(1)), total);
  nvshmem_barrier_all();
  EXPECT_EQ(read_ints(buffer.get() + kStart, 1)[0], total + 5);
}

TEST(Api, ABufferIsSymmetricWhileItIsRegistered) {
  std::vector<void*> blocks;
  char* first = nullptr;
  for (const size_t last_piece : {3 * kPage, kPage, 2 * kPage}) {
    const VmmBuffer buffer({kPage, last_piece}, handle_type());
    auto* mapped =
        static_cast<char*>(nvshmemx_buffer_register_symmetric(buffer.get(), buffer.bytes, 0));
    ASSERT_NE(mapped, nullptr);
    if (first == nullptr) first = mapped;
    EXPECT_EQ(static_cast<void*>(mapped), first) << "the gap is used again";
    blocks.push_back(nvshmem_malloc(2 * kPage));
    expect_usable(mapped, buffer);
    const std::vector<int> kept = read_ints(mapped + kPage, 1);
    EXPECT_NE(nvshmemx_buffer_unregister_symmetric(mapped, kPage), 0);
    EXPECT_EQ(nvshmemx_buffer_unregister_symmetric(mapped, buffer.bytes), 0);
    EXPECT_NE(nvshmemx_buffer_unregister_symmetric(mapped, buffer.bytes), 0);
    EXPECT_EQ(read_ints(buffer.get() + kPage, 1), kept);
  }
  for (void* block : blocks) nvshmem_free(block);
}

TEST(Api, ABufferGetsItsOldAddressIfItAsks) {
  const VmmBuffer buffer({kPage, kPage}, handle_type());
  void* const lower = nvshmemx_buffer_register_symmetric(buffer.get(), buffer.bytes, 0);
  void* const upper = nvshmemx_buffer_register_symmetric(buffer.get(), buffer.bytes, 0);
  for (void* mapped : {lower, upper}) {
    EXPECT_EQ(nvshmemx_buffer_unregister_symmetric(mapped, buffer.bytes), 0);
  }
  // The second time, the preferred address is already in use.
  for (void* expected : {upper, lower}) {
    ASSERT_EQ(nvshmemx_buffer_register_symmetric_at_preferred_address(buffer.get(), buffer.bytes,
                                                                      upper, 0),
              expected);
  }
  expect_usable(static_cast<char*>(upper), buffer);
  for (void* mapped : {lower, upper}) {
    EXPECT_EQ(nvshmemx_buffer_unregister_symmetric(mapped, buffer.bytes), 0);
  }
}

TEST(Api, OnePesBadBufferIsRefusedOnAll) {
  const VmmBuffer good({kPage}, handle_type());
  const auto expect_refused = [&](void* bad, const char* reason) {
    ::testing::internal::CaptureStderr();
    void* buffer = nvshmem_my_pe() == 0 ? bad : good.get();
    EXPECT_EQ(nvshmemx_buffer_register_symmetric(buffer, kPage, 0), nullptr);
    const std::string output = ::testing::internal::GetCapturedStderr();
    EXPECT_NE(output.find(reason), std::string::npos) << reason << " is not in: " << output;
  };
  CUdeviceptr plain = 0;
  ISOMEM_CU(cuMemAlloc, &plain, kPage);
  expect_refused(reinterpret_cast<void*>(plain), "cuMemCreate");
  ISOMEM_CU(cuMemFree, plain);
  const VmmBuffer large({2 * kPage}, handle_type());
  expect_refused(large.get(), "ends inside an allocation");
  expect_refused(large.get() + kPage, "is inside an allocation");
  expect_refused(VmmBuffer({kPage}, CU_MEM_HANDLE_TYPE_NONE).get(), "requestedHandleTypes");
}

TEST(Api, AMulticastAddressIsOnAllMembersOrNone) {
  auto* const has = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  const auto* const pointer = static_cast<int*>(nvshmemx_mc_ptr(NVSHMEM_TEAM_SHARED, has));
  if (pointer != nullptr) {
    EXPECT_EQ(nvshmemx_mc_ptr(NVSHMEM_TEAM_SHARED, has + 1), pointer + 1);
    nvshmem_int_p(has, 1, nvshmem_my_pe());
  }
  nvshmem_barrier_all();
  nvshmem_int_sum_reduce(NVSHMEM_TEAM_SHARED, has, has, 1);
  EXPECT_EQ(read_ints(has, 1)[0], pointer != nullptr ? nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) : 0);
  if (std::getenv("GPU_MODEL_MULTICAST") != nullptr) {
    EXPECT_NE(pointer, nullptr);
  }
  EXPECT_EQ(nvshmemx_mc_ptr(NVSHMEM_TEAM_MC_SHARED, has), pointer);
  EXPECT_EQ(nvshmemx_mc_ptr(NVSHMEM_TEAM_CFT_SHARED, has), pointer);
  EXPECT_EQ(nvshmemx_mc_ptr(NVSHMEM_TEAM_CFT_MC_SHARED, has), nullptr);
  if (nvshmem_my_pe() == 0) std::printf("multicast: %s\n", pointer != nullptr ? "yes" : "no");
  nvshmem_free(has);
}

CUcontext primary_context(int ordinal) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  ISOMEM_CU(cuDeviceGet, &device, ordinal);
  ISOMEM_CU(cuDevicePrimaryCtxRetain, &context, device);
  return context;
}

void make_current(int ordinal) { ISOMEM_CU(cuCtxSetCurrent, primary_context(ordinal)); }

TEST(Api, InitTakesTheGpuThatItsAttributesName) {
  int gpus = 0;
  ISOMEM_CU(cuDeviceGetCount, &gpus);
  const int own = nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus;
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  nvshmem_finalize();
  for (const int bad : {gpus, -2}) {
    attributes.args.cuda_device_id = bad;
    EXPECT_EQ(nvshmemx_init_attr(0, &attributes), NVSHMEMX_ERROR_GPU_NOT_SELECTED);
  }
  attributes.args.cuda_device_id = gpus - 1;
  for (CUcontext before : {CUcontext{}, primary_context(0)}) {
    ISOMEM_CU(cuCtxSetCurrent, before);
    EXPECT_EQ(nvshmemx_init_attr(0, &attributes), 0);
    EXPECT_GE(nvshmemx_init_status(), NVSHMEM_STATUS_IS_INITIALIZED);
    CUcontext current = nullptr;
    ISOMEM_CU(cuCtxGetCurrent, &current);
    EXPECT_EQ(current, primary_context(gpus - 1));
    nvshmem_finalize();
  }
  make_current(own);
  nvshmem_init();
}

}  // namespace
}  // namespace isomem::nvlink

// PE 0 must have a mapped peer.
int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  int gpus = 0;
  isomem_error error{};
  if (isomem::support::to_status(&error, [&] {
        ISOMEM_CU(cuInit, 0);
        ISOMEM_CU(cuDeviceGetCount, &gpus);
      }) != ISOMEM_OK) {
    std::printf("skipped: %s\n", error.message);
    return 77;
  }
  nvshmem_init();
  isomem::nvlink::make_current(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus);
  nvshmem_barrier_all();
  const int status = RUN_ALL_TESTS();
  nvshmem_finalize();
  return status;
} catch (const std::exception& failure) {
  std::puts(failure.what());
  return 1;
}
