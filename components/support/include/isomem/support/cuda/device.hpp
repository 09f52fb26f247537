// A CUDA device and its attributes. The queries need cuInit, but no context.
#pragma once

#include <array>
#include <isomem/support/cuda/driver.hpp>
#include <string>

namespace isomem::support {

// CU_MEM_HANDLE_TYPE_FABRIC, which toolkits before 12.3 lack.
inline constexpr auto kFabricHandle = static_cast<CUmemAllocationHandleType>(8);

class CudaDevice {
 public:
  explicit CudaDevice(CUdevice handle = 0) : handle_(handle) {}

  static int count() {
    int visible = 0;
    ISOMEM_CU(cuDeviceGetCount, &visible);
    return visible;
  }
  static CudaDevice from_ordinal(int ordinal) {
    CUdevice handle = 0;
    ISOMEM_CU(cuDeviceGet, &handle, ordinal);
    return CudaDevice(handle);
  }

  CUdevice handle() const { return handle_; }
  bool operator==(const CudaDevice&) const = default;

  // Does what cudaSetDevice does. The primary context is never released, because the program's own
  // memory and modules will live in it.
  CUcontext make_primary_context_current() const {
    CUcontext context = nullptr;
    ISOMEM_CU(cuDevicePrimaryCtxRetain, &context, handle_);
    ISOMEM_CU(cuCtxSetCurrent, context);
    return context;
  }

  // 16 raw bytes. MIG instances of one GPU have different UUIDs.
  std::string uuid() const {
    CUuuid uuid{};
    ISOMEM_CU(cuDeviceGetUuid_v2, &uuid, handle_);
    return {uuid.bytes, sizeof uuid.bytes};
  }
  // Such as "0000:3B:00.0".
  std::string pci_address() const {
    std::array<char, 32> address{};
    ISOMEM_CU(cuDeviceGetPCIBusId, address.data(), address.size() - 1, handle_);
    return address.data();
  }

  // Zero if the driver does not know the attribute.
  int attribute(CUdevice_attribute name) const {
    int value = 0;
    return ISOMEM_CU_TRY(cuDeviceGetAttribute, &value, name, handle_) == CUDA_SUCCESS ? value : 0;
  }
  bool has(CUdevice_attribute name) const { return attribute(name) != 0; }
  bool has(CUdevice_P2PAttribute name, CudaDevice peer) const {
    int value = 0;
    return ISOMEM_CU_TRY(cuDeviceGetP2PAttribute, &value, name, handle_, peer.handle_) ==
               CUDA_SUCCESS &&
           value != 0;
  }

  // These attributes are given by number, because the first CUDA 12 toolkits do not name them.
  bool supports_fabric_handles() const { return has(static_cast<CUdevice_attribute>(128)); }
  bool supports_multicast() const { return has(static_cast<CUdevice_attribute>(132)); }
  // Drivers before R545 do not report MPS, so this is always false with them.
  bool runs_under_mps() const { return has(static_cast<CUdevice_attribute>(133)); }

  // Whether memory from cuMemCreate can be shared with other processes by file descriptor.
  bool supports_shared_vmm() const {
    return has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
           has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
  }
  // Whether a running kernel sees a NIC's GPUDirect RDMA writes in order, without a flush.
  bool orders_gpudirect_writes() const {
    return attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
           CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  }

 private:
  CUdevice handle_;
};

}  // namespace isomem::support
