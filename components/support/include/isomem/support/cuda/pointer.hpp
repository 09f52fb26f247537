// What the CUDA driver knows about an address.
//
// All of it uses cuPointerGetAttributes. The call for a single attribute fails on ordinary host
// memory, which compute-sanitizer would report as an error.
#pragma once

#include <isomem/support/cuda/driver.hpp>

namespace isomem::support {

struct PointerKind {
  unsigned memory_type = 0;  // A CUmemorytype, or zero for memory that the driver does not know.
  unsigned is_managed = 0;
  void* host_address = nullptr;  // If it was asked for, and the CPU has a mapping of the memory.

  bool is_unknown() const { return memory_type == 0; }
  bool is_pinned_host() const { return memory_type == CU_MEMORYTYPE_HOST; }
  // Whether the CPU cannot load from it or store to it.
  bool is_device_only() const { return memory_type == CU_MEMORYTYPE_DEVICE && is_managed == 0; }
};

enum class HostAddress { kSkip, kQuery };

inline PointerKind query_pointer(const void* address, HostAddress host = HostAddress::kSkip) {
  PointerKind kind;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* values[] = {&kind.memory_type, &kind.is_managed, static_cast<void*>(&kind.host_address)};
  ISOMEM_CU(cuPointerGetAttributes, host == HostAddress::kQuery ? 3 : 2, names, values,
            device_pointer(address));
  return kind;
}

struct AllocationRange {
  CUcontext context = nullptr;  // VMM memory belongs to no context.
  unsigned memory_type = 0;     // As in PointerKind.
  CUdeviceptr start = 0;
  size_t bytes = 0;
};

// Describes the whole allocation that contains `address`.
inline AllocationRange query_allocation(CUdeviceptr address) {
  AllocationRange range;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {static_cast<void*>(&range.context), &range.memory_type, &range.start,
                    &range.bytes};
  ISOMEM_CU(cuPointerGetAttributes, 4, names, values, address);
  return range;
}

// Whether kernels in the current context can use `address` as it is.
inline bool is_kernel_addressable(const void* address) {
  CUdeviceptr seen = 0;
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
  void* value = &seen;
  return ISOMEM_CU_TRY(cuPointerGetAttributes, 1, &name, &value, device_pointer(address)) ==
             CUDA_SUCCESS &&
         seen != 0 && seen == device_pointer(address);
}

}  // namespace isomem::support
