// The tests of run-time loading that need no GPU.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <nvshmem.h>

#include "files.hpp"
#include "nvrtc.hpp"

namespace modules {
namespace {

// The library looks the root up by this exact name.
bool has_root(const std::string& cubin) {
  return cubin.find(std::string("\0isomem_device_root\0", 20)) != std::string::npos;
}

TEST(WithoutGpu, NvccLeavesTheRootsNameAlone) {
  EXPECT_NE(read_file("kernels.ptx").find(" isomem_device_root["), std::string::npos);
}

TEST(WithoutGpu, NvrtcNeedsOnlyOurHeaders) { EXPECT_TRUE(has_root(compile({}))); }

TEST(WithoutGpu, NvrtcTakesThemAmongCudasOwn) {
  Compilation compilation{.options = options_for_cuda_headers()};
  compilation.options.emplace_back("-rdc=true");
  compilation.source = R"(
    #include <nvshmemx.h>
    #include <cuda/std/cstdint>
    #include <cuda_fp16.h>
    __global__ void kernel(half* data, uint64_t* signal) {
      nvshmemx_half_put_signal_warp(data, data + 8, 8, signal, 1, NVSHMEM_SIGNAL_ADD, 0);
      nvshmem_signal_wait_until(signal, NVSHMEM_CMP_GE, nvshmem_uint64_atomic_fetch_inc(signal, 1));
    })";
  EXPECT_TRUE(has_root(compile(compilation)));
}

TEST(WithoutGpu, NvrtcCompilesCountedSignalsAndRegions) {
  const std::string cubin = compile({.source = R"(
    #include <nvshmemx.h>
    extern "C" __global__ void counts(char* data, uint64_t* counter) {
      nvshmemx_give_smem(nullptr, nvshmemx_ask_smem(NVSHMEMX_SMEM_MINIMUM));
      nvshmemx_putmem_signal_counted_nbi_block(data, data + 16, 16, counter, 0);
      nvshmemx_signal_counted_wait_until(counter, nvshmemx_signal_counted_load(counter) + 16);
      nvshmemx_signal_counted_reset(counter);
      nvshmemx_release_smem();
    }
    extern "C" __global__ void batches(int* active) {
      nvshmemx_region_handle_t handle;
      nvshmemx_region_start_block(&handle, nullptr);
      nvshmemx_region_is_active(NVSHMEMX_REGION_HINT_NONE, active);
      nvshmemx_region_stop_block(handle);
    })"});
  EXPECT_NE(cubin.find(".nv.constant0.counts"), std::string::npos);
  EXPECT_NE(cubin.find(".nv.shared.batches"), std::string::npos);
}

// NVRTC can take one for a host function, and says so only of a kernel that reaches it.
TEST(WithoutGpu, TheAlgorithmsHaveNoGenericLambda) {
  const std::string core = path_of("include/isomem/core");
  for (const auto& header : std::filesystem::recursive_directory_iterator(core)) {
    if (header.is_directory()) continue;
    const std::string text = read_file(header.path());
    for (size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const std::string parameters = text.substr(at, text.find(')', at) - at);
      EXPECT_EQ(parameters.find("auto"), std::string::npos) << header.path() << parameters;
    }
  }
}

TEST(WithoutGpu, NothingKeepsALibraryLoaded) {
  setenv("NVSHMEM_HEAP_KIND", "SYSMEM", 1);
  nvshmem_init();
  const std::string path = path_of("library.so");
  void* library = dlopen(path.c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  nvshmem_barrier_all();
  dlclose(library);
  EXPECT_EQ(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD), nullptr);
  nvshmem_finalize();
  unsetenv("NVSHMEM_HEAP_KIND");
}

}  // namespace
}  // namespace modules
