// The model's devices, pinned memory and copies. Device 0 is the process's own GPU, and the other
// GPUs of its host follow. Every copy completes before its call returns.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "state.hpp"

using namespace gpu_model;

namespace {

int gpu_of(CUdevice device) {
  const int count = machine().gpus_per_host;
  return host_of(own_gpu()) * count + ((machine().same_device_0 ? 0 : own_gpu()) + device) % count;
}

bool is_on_device(CUdeviceptr address) {
  const std::lock_guard lock(state().mutex);
  return range_holding(state().mappings, address) != nullptr ||
         range_holding(state().blocks, address) != nullptr;
}

CUresult copy_now(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  return CUDA_SUCCESS;
}

void* allocate_pages(size_t bytes) {
  return std::aligned_alloc(4096, (bytes + 4095) / 4096 * 4096);
}

}  // namespace

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* driverVersion) {
  return give(driverVersion, machine().driver_version);
}
CUresult cuGetErrorName(CUresult error, const char** pStr) {
  switch (error) {
    case CUDA_ERROR_NOT_PERMITTED: return give(pStr, "CUDA_ERROR_NOT_PERMITTED");
    case CUDA_ERROR_TOO_MANY_PEERS: return give(pStr, "CUDA_ERROR_TOO_MANY_PEERS");
    default: return give(pStr, "CUDA_ERROR");
  }
}
CUresult cuGetErrorString(CUresult, const char** pStr) { return give(pStr, "the model refuses"); }

CUresult cuDeviceGetCount(int* count) {
  return give(count, machine().visibility == Visibility::kAll ? machine().gpus_per_host : 1);
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice dev) {
  *uuid = {};
  uuid->bytes[0] = '\xab';
  uuid->bytes[15] = static_cast<char>(gpu_of(dev));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* pciBusId, int len, CUdevice dev) {
  std::snprintf(pciBusId, len, "0000:%02X:00.0", 0xa0 + gpu_of(dev) % machine().gpus_per_host);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice) {
  switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED: return give(pi, 1);
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED: return give(pi, machine().multicast);
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
      return give(pi, machine().gpudirect ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER : 0);
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
      return machine().driver_version < 12030 ? CUDA_ERROR_INVALID_VALUE : give(pi, 0);
    default: return give(pi, 0);
  }
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attrib, CUdevice srcDevice,
                                 CUdevice dstDevice) {
  const bool is_atomics = attrib == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
  return give(value, have_peer_access(gpu_of(srcDevice), gpu_of(dstDevice)) &&
                         (!is_atomics || machine().peer_atomics));
}

CUresult cuMemGetInfo(size_t*, size_t*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned) {
  return give(pp, add_resource(allocate_pages(bytesize)));
}
CUresult cuMemFreeHost(void* p) {
  remove_resource(p);
  std::free(p);
  return CUDA_SUCCESS;
}
CUresult cuMemHostRegister(void* p, size_t, unsigned) {
  add_resource(p);
  return CUDA_SUCCESS;
}
CUresult cuMemHostUnregister(void* p) { return remove_resource(p); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* pdptr, void* p, unsigned) {
  return give(pdptr, reinterpret_cast<CUdeviceptr>(p));
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr ptr) {
  if (attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE || !is_on_device(ptr)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(static_cast<unsigned*>(data), CU_MEMORYTYPE_DEVICE);
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute* attributes,
                                void** data, CUdeviceptr ptr) {
  for (unsigned i = 0; i < numAttributes; ++i) cuPointerGetAttribute(data[i], attributes[i], ptr);
  return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
  return copy_now(pointer_to(dst), pointer_to(src), ByteCount);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount, CUstream) {
  return copy_now(pointer_to(dstDevice), srcHost, ByteCount);
}
CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream) {
  return copy_now(dstHost, pointer_to(srcDevice), ByteCount);
}

// The proxy then falls back on a plain copy.
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D*, CUstream) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuStreamBatchMemOp(CUstream, unsigned count, CUstreamBatchMemOpParams* paramArray,
                            unsigned) {
  const auto& write = paramArray->writeValue;
  const bool is_wide = write.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64;
  if (count != 1 || (!is_wide && write.operation != CU_STREAM_MEM_OP_WRITE_VALUE_32)) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return copy_now(pointer_to(write.address), &write.value64, is_wide ? 8 : 4);
}
