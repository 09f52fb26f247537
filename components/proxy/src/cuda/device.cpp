#include "memory/device.hpp"

#ifdef ISOMEM_WITH_CUDA

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <isomem/support/cuda/context.hpp>
#include <vector>

#include "cuda/copier.hpp"

namespace isomem::proxy {
namespace {

using support::device_pointer;

bool cpu_would_fault(void* address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

class CudaDevice final : public Device {
 public:
  CudaDevice(void* context, const isomem_services& services)
      : context_(context), services_(services) {
    const DriverScope scope(context_);
    ISOMEM_CU(cuCtxGetDevice, &device_);
  }

  ~CudaDevice() override {
    isomem_error ignored;  // The context may have died of a trap, and taken all this with it.
    support::to_status(&ignored, [this] {
      const DriverScope scope(context_);
      for (const CUdeviceptr block : blocks_) ISOMEM_CU_TRY(cuMemFree, block);
    });
  }

  // A proxy that never copies never pays for the copier.
  void* allocate_pinned(uint64_t bytes) override {
    if (!copier_) copier_ = std::make_unique<CudaCopier>(context_, device_, services_);
    return copier_->allocate_pinned(bytes);
  }

  void* allocate_mapped(uint64_t bytes) override {
    return mapped_blocks_.emplace_back(support::allocate_lasting_pinned(context_, bytes)).get();
  }

  void* allocate(const void* contents, uint64_t bytes) override {
    const DriverScope scope(context_);
    CUdeviceptr& block = blocks_.emplace_back();
    ISOMEM_CU(cuMemAlloc, &block, bytes);
    ISOMEM_CU(cuMemcpyHtoDAsync, block, contents, bytes, CU_STREAM_PER_THREAD);
    ISOMEM_CU(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    return pointer_to(block);
  }

  Location locate(void* address, bool from_kernel) override {
    unsigned type = 0;
    unsigned managed = 0;
    void* on_host = nullptr;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_HOST_POINTER};
    void* values[] = {&type, &managed, static_cast<void*>(&on_host)};
    const support::ContextScope scope(context_);
    ISOMEM_CU(cuPointerGetAttributes, 3, names, values, device_pointer(address));

    // The driver may copy managed memory with a kernel, while the CPU only takes a page fault.
    if (managed != 0) return {static_cast<char*>(address), ISOMEM_MEMORY_HOST};
    if (type == CU_MEMORYTYPE_DEVICE) return {static_cast<char*>(address), ISOMEM_MEMORY_DEVICE};
    // The driver knows neither ordinary memory nor that from `malloc` in a kernel.
    if (type == 0 && from_kernel &&
        (attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) == 0 || cpu_would_fault(address))) {
      return {static_cast<char*>(address), ISOMEM_MEMORY_DEVICE};
    }
    return {static_cast<char*>(on_host != nullptr ? on_host : address), ISOMEM_MEMORY_HOST};
  }

  void start_upload(void* to, const void* from, uint64_t bytes) override {
    copier_->start_upload(device_pointer(to), static_cast<const char*>(from), bytes);
  }
  void start_download(void* to, const void* from, uint64_t bytes) override {
    copier_->start_download(to, device_pointer(from), bytes);
  }
  void finish_copies() override { copier_->finish(); }

  bool orders_nic_writes() override {
    return attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
           CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  }

  int export_dmabuf(void* address, uint64_t bytes) override {
    if (attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) == 0) return -1;
    const DriverScope scope(context_);
    int descriptor = -1;
    const CUresult result =
        ISOMEM_CU_TRY(cuMemGetHandleForAddressRange, &descriptor, device_pointer(address), bytes,
                      CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    return result == CUDA_SUCCESS ? descriptor : -1;
  }

 private:
  int attribute(CUdevice_attribute name) const {
    int value = 0;
    return ISOMEM_CU_TRY(cuDeviceGetAttribute, &value, name, device_) == CUDA_SUCCESS ? value : 0;
  }

  support::KeptContext context_;
  const isomem_services& services_;
  CUdevice device_ = 0;
  std::unique_ptr<CudaCopier> copier_;
  std::vector<std::shared_ptr<void>> mapped_blocks_;
  std::vector<CUdeviceptr> blocks_;
};

}  // namespace

std::unique_ptr<Device> open_cuda_device(void* context, const isomem_services& services) {
  return std::make_unique<CudaDevice>(context, services);
}

}  // namespace isomem::proxy

#else

std::unique_ptr<isomem::proxy::Device> isomem::proxy::open_cuda_device(void*,
                                                                       const isomem_services&) {
  throw Error(ISOMEM_ERROR_NOT_SUPPORTED, "this build of Isomem has no CUDA support");
}

#endif
