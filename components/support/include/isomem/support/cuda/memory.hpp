// Owners of device and pinned memory, which may outlive their context, and dma-buf export.
#pragma once

#include <sys/mman.h>

#include <isomem/support/cuda/resources.hpp>
#include <memory>

namespace isomem::support {

using CudaMemory = CudaOwned<char>;

// Throws if an allocation in the current context has failed, and says how much memory is free.
inline void check_allocation(CUresult result, const char* function, size_t bytes) {
  size_t free = 0;
  size_t total = 0;
  if (result == CUDA_ERROR_OUT_OF_MEMORY &&
      ISOMEM_CU_TRY(cuMemGetInfo, &free, &total) == CUDA_SUCCESS) {
    throw Error(ISOMEM_ERROR_OUT_OF_MEMORY,
                fmt::format("the GPU has {} bytes free, and cannot give {} bytes", free, bytes));
  }
  check_cuda(result, function);
}

inline CudaMemory allocate_device_memory(const CudaContext& context, size_t bytes) {
  const DriverScope scope(context);
  CUdeviceptr address = 0;
  check_allocation(ISOMEM_CU_TRY(cuMemAlloc, &address, bytes), "cuMemAlloc", bytes);
  return {plain_pointer(address),
          {context, [](char* done) { ISOMEM_CU_TRY(cuMemFree, device_pointer(done)); }}};
}

// `flags` are cuMemHostAlloc's. Destroying the context unmaps this memory, so the CPU may touch it
// only while the context is known to be alive.
inline CudaMemory allocate_pinned_memory(const CudaContext& context, size_t bytes,
                                         unsigned flags = 0) {
  const DriverScope scope(context);
  void* address = nullptr;
  ISOMEM_CU(cuMemHostAlloc, &address, bytes, flags);
  return {static_cast<char*>(address),
          {context, [](char* done) { ISOMEM_CU_TRY(cuMemFreeHost, done); }}};
}

// Host pages that stay pinned and mapped for the GPU for as long as this object lives.
class HostRegistration {
 public:
  // `flags` are cuMemHostRegister's, to which CU_MEMHOSTREGISTER_DEVICEMAP is added.
  HostRegistration(const CudaContext& context, void* pages, size_t bytes, unsigned flags = 0) {
    const DriverScope scope(context);
    ISOMEM_CU(cuMemHostRegister, pages, bytes, flags | CU_MEMHOSTREGISTER_DEVICEMAP);
    pages_ = {static_cast<char*>(pages),
              {context, [](char* done) { ISOMEM_CU_TRY(cuMemHostUnregister, done); }}};
    ISOMEM_CU(cuMemHostGetDevicePointer, &device_address_, pages, 0);
  }

  // The address at which kernels see the pages.
  char* device_address() const { return plain_pointer(device_address_); }

 private:
  CudaMemory pages_;
  CUdeviceptr device_address_ = 0;
};

// Zeroed pinned memory at the same address for the CPU and the GPU. It stays mapped for the CPU
// when the context is destroyed, so the library's own threads can poll it safely.
inline std::shared_ptr<void> allocate_pollable_memory(const CudaContext& context, size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw system_error("mmap of memory to pin");
  const std::shared_ptr<void> mapping(pages, [bytes](void* done) { munmap(done, bytes); });
  struct Block {
    std::shared_ptr<void> mapping;  // First, so that it is unmapped after it is unregistered.
    HostRegistration registration;
  };
  const auto block = std::make_shared<Block>(Block{mapping, {context, pages, bytes}});
  if (block->registration.device_address() == pages) return {block, pages};
  throw Error(ISOMEM_ERROR_NOT_SUPPORTED, "the GPU cannot use host memory at the CPU's address");
}

// Exports device memory for a NIC to register. Returns a descriptor for the caller to close, or -1
// if the GPU or the driver cannot do it.
inline int export_dmabuf(const CudaContext& context, const void* address, size_t bytes) {
  if (!context.device().has(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)) return -1;
  const DriverScope scope(context);
  int descriptor = -1;
  const CUresult result =
      ISOMEM_CU_TRY(cuMemGetHandleForAddressRange, &descriptor, device_pointer(address), bytes,
                    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
  return result == CUDA_SUCCESS ? descriptor : -1;
}

}  // namespace isomem::support
