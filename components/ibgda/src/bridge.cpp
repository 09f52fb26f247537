#include "bridge.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <isomem/support/error.hpp>
#ifdef ISOMEM_WITH_CUDA
#include <isomem/support/cuda/memory.hpp>
#endif

namespace isomem::ibgda {

void* Bridge::allocate(size_t bytes, size_t alignment) {
  constexpr size_t kLineBytes = 128;
  constexpr size_t kMinArenaBytes = 2 << 20;
  alignment = std::max(alignment, kLineBytes);
  if (std::align(alignment, bytes, free_, free_bytes_) == nullptr) {
    const size_t arena_bytes = std::max(bytes + alignment, kMinArenaBytes);
    arenas_.push_back({allocate_pages(arena_bytes), arena_bytes});
    free_ = arenas_.back().pages.get();
    free_bytes_ = arena_bytes;
    std::align(alignment, bytes, free_, free_bytes_);
  }
  void* block = std::memset(free_, 0, bytes);
  free_ = static_cast<char*>(free_) + bytes;
  free_bytes_ -= bytes;
  return block;
}

bool Bridge::owns(const void* address) const {
  return std::any_of(arenas_.rbegin(), arenas_.rend(), [&](const Arena& arena) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(arena.pages.get()) <
           arena.bytes;
  });
}

std::shared_ptr<void> Bridge::allocate_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw support::system_error("mmap of memory for a NIC's queues");
  return {pages, [bytes](void* done) { munmap(done, bytes); }};
}

#ifdef ISOMEM_WITH_CUDA

namespace {

class CudaBridge final : public Bridge {
 public:
  CudaBridge(void* context, int32_t heap_memory) : context_(context) {
    const support::ContextScope scope(context_);
    CUdevice device = 0;
    ISOMEM_CU(cuCtxGetDevice, &device);
    int ordering = 0;
    ISOMEM_CU(cuDeviceGetAttribute, &ordering, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING,
              device);
    if (heap_memory == ISOMEM_MEMORY_DEVICE &&
        ordering < CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER) {
      throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                           "kernels on this GPU may see a NIC's writes out of order");
    }
  }

  // The driver maps another device's page only if its administrator allows that. An emulated NIC
  // has its page in ordinary memory.
  std::shared_ptr<char> map_page(char* page) override {
    const support::ContextScope scope(context_);
    for (const unsigned kind : {unsigned{CU_MEMHOSTREGISTER_IOMEMORY}, 0U}) {
      if (ISOMEM_CU_TRY(cuMemHostRegister, page, sysconf(_SC_PAGESIZE),
                        kind | CU_MEMHOSTREGISTER_DEVICEMAP) != CUDA_SUCCESS) {
        continue;
      }
      const std::shared_ptr<void> mapping =
          in_context(page, [](void* done) { ISOMEM_CU_TRY(cuMemHostUnregister, done); });
      CUdeviceptr address = 0;
      if (ISOMEM_CU_TRY(cuMemHostGetDevicePointer, &address, page, 0) != CUDA_SUCCESS) break;
      return {mapping, reinterpret_cast<char*>(address)};
    }
    return nullptr;
  }

  int export_dmabuf(const isomem_region& region) override {
    if (region.memory != ISOMEM_MEMORY_DEVICE) return -1;
    const support::ContextScope scope(context_);
    int dmabuf = -1;
    return ISOMEM_CU_TRY(cuMemGetHandleForAddressRange, &dmabuf,
                         support::device_pointer(region.address), region.bytes,
                         CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) == CUDA_SUCCESS
               ? dmabuf
               : -1;
  }

 private:
  std::shared_ptr<void> allocate_pages(size_t bytes) override {
    return support::allocate_pollable_memory(context_, bytes);  // The doorman polls them.
  }

  std::shared_ptr<void> in_context(void* resource, void (*release)(void*)) const {
    return {resource, [context = context_, release](void* done) {
              isomem_error ignored;  // A context that is gone took the resource with it.
              support::to_status(&ignored, [&] {
                const support::ContextScope scope(context);
                release(done);
              });
            }};
  }

  support::CudaContext context_;
};

}  // namespace

std::unique_ptr<Bridge> open_cuda_bridge(void* context, int32_t heap_memory) {
  return std::make_unique<CudaBridge>(context, heap_memory);
}

#else

std::unique_ptr<Bridge> open_cuda_bridge(void*, int32_t) {
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "this build of Isomem has no CUDA support");
}

#endif

}  // namespace isomem::ibgda
