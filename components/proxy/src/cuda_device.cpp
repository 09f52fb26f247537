#include "device.hpp"

#ifdef ISOMEM_WITH_CUDA

#include <isomem/support/cuda_driver.hpp>
#include <thread>
#include <vector>

namespace isomem::proxy {
namespace {

using support::device_pointer;

// Lets this thread call the driver although another is capturing a graph.
class DriverScope {
 public:
  explicit DriverScope(void* context) : context_(context) {
    ISOMEM_CU(cuThreadExchangeStreamCaptureMode, &mode_);
  }
  ~DriverScope() {  // NOLINT(bugprone-exception-escape): the driver has been found by now.
    ISOMEM_CU_TRY(cuThreadExchangeStreamCaptureMode, &mode_);
  }

 private:
  support::ContextScope context_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(void* context) : context_(context) {
    const DriverScope scope(context_);
    ISOMEM_CU(cuCtxGetDevice, &device_);
    int least = 0;
    int greatest = 0;
    ISOMEM_CU(cuCtxGetStreamPriorityRange, &least, &greatest);
    ISOMEM_CU(cuStreamCreateWithPriority, &stream_, CU_STREAM_NON_BLOCKING, greatest);
  }

  ~CudaDevice() override {
    isomem_error ignored;  // The context may have died of a trap, and taken all this with it.
    support::to_status(&ignored, [this] {
      const DriverScope scope(context_);
      ISOMEM_CU_TRY(cuStreamDestroy, stream_);
      for (const CUdeviceptr block : blocks_) ISOMEM_CU_TRY(cuMemFree, block);
      for (void* block : pinned_blocks_) ISOMEM_CU_TRY(cuMemFreeHost, block);
    });
  }

  void* allocate_pinned(uint64_t bytes) override {
    const DriverScope scope(context_);
    void* block = nullptr;
    ISOMEM_CU(cuMemHostAlloc, &block, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    return pinned_blocks_.emplace_back(block);
  }

  void* allocate(uint64_t bytes) override {
    const DriverScope scope(context_);
    CUdeviceptr block = 0;
    ISOMEM_CU(cuMemAlloc, &block, bytes);
    return pointer_to(blocks_.emplace_back(block));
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
    if (type == 0 && from_kernel && attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) == 0) {
      throw Error(ISOMEM_ERROR_INVALID_VALUE,
                  "the local operand " + hex(address_of(address)) +
                      " is not memory that the CUDA driver can copy; use cudaMalloc or the heap");
    }
    return {static_cast<char*>(on_host != nullptr ? on_host : address), ISOMEM_MEMORY_HOST};
  }

  void start_upload(void* to, const void* from, uint64_t bytes) override {
    const DriverScope scope(context_);
    ISOMEM_CU(cuMemcpyHtoDAsync, device_pointer(to), from, bytes, stream_);
  }

  void start_download(void* to, const void* from, uint64_t bytes) override {
    const DriverScope scope(context_);
    ISOMEM_CU(cuMemcpyDtoHAsync, to, device_pointer(from), bytes, stream_);
  }

  // Polls, since a synchronize would sleep or hog a core as the context's flags dictate.
  void finish_copies() override {
    const DriverScope scope(context_);
    CUresult result = CUDA_SUCCESS;
    while ((result = ISOMEM_CU_TRY(cuStreamQuery, stream_)) == CUDA_ERROR_NOT_READY) {
      std::this_thread::yield();
    }
    support::check_cuda(result, "the proxy's copy to or from the GPU");
  }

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

  void* context_;
  CUdevice device_ = 0;
  CUstream stream_ = nullptr;
  std::vector<void*> pinned_blocks_;
  std::vector<CUdeviceptr> blocks_;
};

}  // namespace

std::unique_ptr<Device> open_cuda_device(void* context) {
  return std::make_unique<CudaDevice>(context);
}

}  // namespace isomem::proxy

#else

std::unique_ptr<isomem::proxy::Device> isomem::proxy::open_cuda_device(void*) {
  throw Error(ISOMEM_ERROR_NOT_SUPPORTED, "this build of Isomem has no CUDA support");
}

#endif
