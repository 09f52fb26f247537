// Device code that the program loads by itself, on any number of PEs.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <nvshmem.h>

#include <array>
#include <isomem/support/cuda/driver.hpp>

#include "files.hpp"
#include "nvrtc.hpp"

namespace modules {
namespace {

using isomem::support::device_pointer;

std::string own_version() {
  return std::to_string(ISOMEM_ABI_MAJOR) + "." + std::to_string(ISOMEM_ABI_MINOR);
}

struct Module {
  explicit Module(const std::string& image) { ISOMEM_CU(cuModuleLoadData, &handle, image.data()); }
  int init() const { return nvshmemx_cumodule_init(handle); }
  int finalize() const { return nvshmemx_cumodule_finalize(handle); }
  void unload() const { ISOMEM_CU(cuModuleUnload, handle); }
  CUmodule module() const { return handle; }

  CUmodule handle = nullptr;
};

struct Library {
  explicit Library(const std::string& image) {
    ISOMEM_CU(cuLibraryLoadData, &handle, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  }
  int init() const { return nvshmemx_culibrary_init(handle); }
  int finalize() const { return nvshmemx_culibrary_finalize(handle); }
  void unload() const { ISOMEM_CU(cuLibraryUnload, handle); }
  CUmodule module() const {
    CUmodule current = nullptr;
    ISOMEM_CU(cuLibraryGetModule, &current, handle);
    return current;
  }

  CUlibrary handle = nullptr;
};

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    try {
      ISOMEM_CU(cuInit, 0);
      ISOMEM_CU(cuDeviceGetCount, &count);
    } catch (const std::exception& error) {
      GTEST_SKIP() << "No GPU: " << error.what();
    }
    // With no context yet, init is finished by the first allocation.
    ISOMEM_CU(cuCtxSetCurrent, nullptr);
    nvshmem_init();
    ISOMEM_CU(cuDeviceGet, &device_, nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % count);
    CUcontext context = nullptr;
    ISOMEM_CU(cuDevicePrimaryCtxRetain, &context, device_);
    ISOMEM_CU(cuCtxSetCurrent, context);
  }

  void TearDown() override {
    if (nvshmemx_init_status() != NVSHMEM_STATUS_NOT_INITIALIZED) nvshmem_finalize();
  }

  int architecture() const {
    int major = 0;
    int minor = 0;
    ISOMEM_CU(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device_);
    ISOMEM_CU(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device_);
    return 10 * major + minor;
  }

  std::string cubin() const {
    return read_file("kernels.sm_" + std::to_string(architecture()) + ".cubin");
  }

  int* slots() {
    if (slots_ == nullptr) slots_ = static_cast<int*>(nvshmem_calloc(2, sizeof(int)));
    return slots_;
  }

  std::array<int, 2> read_slots() {
    std::array<int, 2> values{};
    ISOMEM_CU(cuMemcpyDtoH, values.data(), device_pointer(slots()), sizeof values);
    nvshmem_barrier_all();
    return values;
  }

  void launch(CUmodule module, const char* name, int value) {
    int* data = slots();
    CUfunction kernel = nullptr;
    ISOMEM_CU(cuModuleGetFunction, &kernel, module, name);
    void* arguments[] = {&data, &value};
    ISOMEM_CU(cuLaunchKernel, kernel, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr);
    ISOMEM_CU(cuStreamSynchronize, nullptr);
  }

  void expect_passed_on(int value) {
    const int pes = nvshmem_n_pes();
    const int previous = (nvshmem_my_pe() + pes - 1) % pes;
    EXPECT_EQ(read_slots(), (std::array{value + previous, pes * value + pes * (pes - 1) / 2}));
  }

  void expect_working(CUmodule module) {
    launch(module, "pass_on", value_ += 100);
    expect_passed_on(value_);
  }

  void expect_detached(CUmodule module) {
    launch(module, "read_pe_count", 0);
    EXPECT_EQ(read_slots()[0], 0);
  }

  // The first of these in a test comes before init is finished, and the others after.
  template <class Loaded>
  void use(const std::string& image) {
    const Loaded loaded(image);
    ASSERT_EQ(loaded.init(), 0);
    expect_working(loaded.module());
    EXPECT_EQ(loaded.finalize(), 0);
    expect_detached(loaded.module());
    loaded.unload();
  }

  template <class Loaded>
  void expect_refused(const std::string& image, const std::string& version) {
    const Loaded loaded(image);
    testing::internal::CaptureStderr();
    const int status = loaded.init();
    const std::string message = testing::internal::GetCapturedStderr();
    EXPECT_NE(status, 0);
    EXPECT_NE(message.find("Isomem " + version + ", but this library is " + own_version()),
              std::string::npos)
        << message;
    expect_detached(loaded.module());
    loaded.unload();
  }

 private:
  CUdevice device_ = 0;
  int* slots_ = nullptr;
  int value_ = 0;
};

TEST_F(OnGpu, Cubin) {
  use<Module>(cubin());
  use<Library>(cubin());
}

TEST_F(OnGpu, Ptx) {
  use<Library>(read_file("kernels.ptx"));
  use<Module>(read_file("kernels.ptx"));
}

TEST_F(OnGpu, Nvrtc) {
  use<Module>(compile({.architecture = architecture()}));
  use<Library>(compile({.architecture = architecture(), .options = options_for_cuda_headers()}));
}

TEST_F(OnGpu, EachCopyOfAModuleIsItsOwn) {
  const Module first(cubin());
  const Module second(cubin());
  ASSERT_EQ(first.init(), 0);
  ASSERT_EQ(first.init(), 0);
  expect_working(first.module());
  expect_detached(second.module());
  ASSERT_EQ(second.init(), 0);
  EXPECT_EQ(first.finalize(), 0);
  first.unload();
  expect_working(second.module());
  EXPECT_EQ(second.finalize(), 0);
  second.unload();
}

TEST_F(OnGpu, AModuleNeedNotUseTheApi) {
  const Module plain(compile({.architecture = architecture(), .source = "__global__ void k() {}"}));
  EXPECT_EQ(plain.init(), 0);
  EXPECT_EQ(plain.finalize(), 0);
  plain.unload();
}

TEST_F(OnGpu, ALaterMinorOrAnotherMajorIsRefused) {
  for (const auto& [major, minor] :
       {std::pair{ISOMEM_ABI_MAJOR, ISOMEM_ABI_MINOR + 1}, std::pair{ISOMEM_ABI_MAJOR + 1, 0},
        std::pair{ISOMEM_ABI_MAJOR - 1, 0}}) {
    const auto image = compile({.architecture = architecture(), .major = major, .minor = minor});
    const std::string version = std::to_string(major) + "." + std::to_string(minor);
    expect_refused<Module>(image, version);
    expect_refused<Library>(image, version);
  }
  use<Module>(cubin());
}

TEST_F(OnGpu, ALibraryComesAndGoesAfterInit) {
  int* data = slots();
  const std::string path = path_of("library.so");
  for (const int value : {1000, 2000}) {
    void* library = dlopen(path.c_str(), RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    nvshmem_barrier_all();  // The next host call attaches it.
    ASSERT_EQ(reinterpret_cast<int (*)(int*, int)>(dlsym(library, "run_pass_on"))(data, value), 0);
    expect_passed_on(value);
    dlclose(library);
    EXPECT_EQ(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD), nullptr);
  }
  use<Module>(cubin());
}

using OnNextMajor = OnGpu;

// The program itself could not link to that library, so it is opened beside this version's.
TEST_F(OnNextMajor, ACubinIsRefused) {
  const char* path = std::getenv("NEXT_MAJOR_LIBRARY");
  if (path == nullptr) GTEST_SKIP() << "NEXT_MAJOR_LIBRARY is unset";
  void* library = dlopen(path, RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto entry = [&]<class Function>(Function*, const char* name) {
    return reinterpret_cast<Function*>(dlsym(library, name));
  };
  const Module module(cubin());
  const Library loaded(cubin());
  ASSERT_EQ(entry(nvshmemx_init_attr, "nvshmemx_init_attr")(0, nullptr), 0);
  testing::internal::CaptureStderr();
  EXPECT_EQ(entry(nvshmemx_cumodule_init, "nvshmemx_cumodule_init")(module.handle),
            ISOMEM_ERROR_VERSION);
  EXPECT_EQ(entry(nvshmemx_culibrary_init, "nvshmemx_culibrary_init")(loaded.handle),
            ISOMEM_ERROR_VERSION);
  const std::string message = testing::internal::GetCapturedStderr();
  entry(nvshmem_finalize, "nvshmem_finalize")();
  const std::string versions = "Isomem " + own_version() + ", but this library is " +
                               std::to_string(ISOMEM_ABI_MAJOR + 1) + ".0";
  EXPECT_NE(message.find(versions), std::string::npos) << message;
  expect_detached(module.module());
  module.unload();
  loaded.unload();
}

}  // namespace
}  // namespace modules
