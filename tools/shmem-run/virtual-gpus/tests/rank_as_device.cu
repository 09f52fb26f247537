// A program that needs a GPU for each PE, and uses the PE's rank in its node as the device ordinal.
#include <cuda.h>
#include <dlfcn.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdio>
#include <cstdlib>

// The layouts and constants that calls.c and ordinals.c assume.
static_assert(sizeof(CUmemLocation) == 8 && CU_MEM_LOCATION_TYPE_DEVICE == 1);
static_assert(sizeof(CUmemAccessDesc) == 12 && offsetof(CUmemAccessDesc, location) == 0);
static_assert(sizeof(CUmemAllocationProp) == 32 && offsetof(CUmemAllocationProp, location) == 8);
static_assert(sizeof(CUmemPoolProps) == 88 && offsetof(CUmemPoolProps, location) == 8);
static_assert(sizeof(cudaMemPoolProps) == 88 && offsetof(cudaMemPoolProps, location) == 8);
static_assert(offsetof(cudaDeviceProp, multiProcessorCount) / sizeof(int) ==
              (CUDART_VERSION >= 13000 ? 96 : 97));
static_assert(cudaDevAttrMultiProcessorCount == 16 &&
              CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT == 16);
static_assert(offsetof(cudaPointerAttributes, device) == sizeof(int));

#define REQUIRE(condition) require(condition, #condition)

namespace {

void require(bool holds, const char* condition) {
  if (holds) return;
  std::fprintf(stderr, "not %s: %s\n", condition, cudaGetErrorName(cudaGetLastError()));
  std::exit(1);
}

__global__ void greet(int* word, int peer) { nvshmem_int_p(word, 100 + nvshmem_my_pe(), peer); }

// One block fills an SM, and none can end before all the blocks of every PE have begun.
__global__ void meet(int* arrived) {
  for (int pe = 0; pe < nvshmem_n_pes(); ++pe) nvshmem_int_atomic_inc(arrived, pe);
  nvshmem_int_wait_until(arrived, NVSHMEM_CMP_GE, nvshmem_n_pes() * static_cast<int>(gridDim.x));
}

void fill_every_sm(int device) {
  cudaDeviceProp properties{};
  REQUIRE(cudaGetDeviceProperties(&properties, device) == cudaSuccess);
  const size_t bytes = properties.sharedMemPerBlockOptin;
  REQUIRE(cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes) ==
          cudaSuccess);
  meet<<<properties.multiProcessorCount, 1, bytes>>>(
      static_cast<int*>(nvshmem_calloc(1, sizeof(int))));
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
}

void use_device(int device, int count) {
  int answer = -1;
  REQUIRE(cudaGetDevice(&answer) == cudaSuccess && answer == device);
  cudaDeviceProp properties{};
  REQUIRE(cudaGetDeviceProperties(&properties, device) == cudaSuccess);
  REQUIRE(cudaDeviceGetAttribute(&answer, cudaDevAttrMultiProcessorCount, device) == cudaSuccess);
  REQUIRE(answer == properties.multiProcessorCount);

  char* memory = nullptr;
  cudaPointerAttributes attributes{};
  REQUIRE(cudaMalloc(&memory, 2) == cudaSuccess);
  REQUIRE(cudaPointerGetAttributes(&attributes, memory) == cudaSuccess);
  REQUIRE(attributes.device == device);
  REQUIRE(cudaMemcpyPeer(memory, device, memory + 1, device, 1) == cudaSuccess);

  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  const auto get_state = reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(
      dlsym(driver, "cuDevicePrimaryCtxGetState"));
  unsigned flags = 0;
  REQUIRE(get_state(device, &flags, &answer) == CUDA_SUCCESS && answer == 1);

  REQUIRE(cudaSetDevice(count) == cudaErrorInvalidDevice);
  REQUIRE(cudaGetLastError() == cudaErrorInvalidDevice);
}

}  // namespace

int main() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver ||
      status == cudaErrorStubLibrary) {
    std::puts("skipped: no GPU");
    return 77;
  }
  REQUIRE(status == cudaSuccess);
  nvshmem_init();
  const int me = nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE);
  const int pes = nvshmem_n_pes();
  REQUIRE(pes > 1 && count >= pes);
  REQUIRE(cudaSetDevice(me) == cudaSuccess);
  use_device(me, count);

  int* word = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  const int next = (me + 1) % pes;
  int reaches = 0;
  REQUIRE(cudaDeviceCanAccessPeer(&reaches, me, next) == cudaSuccess);
  REQUIRE(reaches == 0 || nvshmem_ptr(word, next) != nullptr);
  greet<<<1, 1>>>(word, next);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  nvshmem_barrier_all();
  int got = 0;
  REQUIRE(cudaMemcpy(&got, word, sizeof got, cudaMemcpyDeviceToHost) == cudaSuccess);
  REQUIRE(got == 100 + (me + pes - 1) % pes);
  fill_every_sm(me);
  std::printf("PE %d: GPU %d of %d, next peer %s\n", me, me, count, reaches ? "mapped" : "remote");
  nvshmem_finalize();
}
