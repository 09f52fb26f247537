// The driver's virtual memory management. Parameters have the names that cuda.h gives them.
#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstring>

#include "state.hpp"

using namespace gpu_model;

namespace {

// A driver's handle is opaque, so the model's has no byte of zero, which init would not have to
// gather. It is a file's name in hexadecimal, twice, and an import checks all of it.
CUmemFabricHandle fabric_handle_of(const FileName& file) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof file>>(file);
  CUmemFabricHandle handle;
  for (size_t at = 0; at < sizeof handle.data; ++at) {
    handle.data[at] = 0x10 | (bytes[at / 2 % sizeof file] >> at % 2 * 4 & 0xf);
  }
  return handle;
}

FileName file_of(const CUmemFabricHandle& handle) {
  std::array<uint8_t, sizeof(FileName)> bytes{};
  for (size_t at = 0; at < 2 * bytes.size(); ++at) {
    bytes[at / 2] |= (handle.data[at] & 0xf) << at % 2 * 4;
  }
  const auto file = std::bit_cast<FileName>(bytes);
  if (std::memcmp(fabric_handle_of(file).data, handle.data, sizeof handle.data) != 0) {
    violation("a fabric handle has been changed");
  }
  return file;
}

char* reserve_addresses(char* address, size_t bytes, int flags) {
  void* reserved =
      mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
  return reserved != MAP_FAILED ? static_cast<char*>(reserved) : nullptr;
}

bool has_mappings(CUdeviceptr start, size_t bytes) {
  const auto above = state().mappings.lower_bound(start);
  return range_holding(state().mappings, start) != nullptr ||
         (above != state().mappings.end() && above->first - start < bytes);
}

CUresult check_import(const Header& theirs, CUmemAllocationHandleType type) {
  if (type != CU_MEM_HANDLE_TYPE_FABRIC) {
    if (host_of(theirs.gpu) != host_of(own_gpu())) violation("a descriptor has crossed hosts");
    return machine().visibility == Visibility::kByCgroup ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
  }
  if (theirs.imex_channel != machine().imex_channel) return CUDA_ERROR_NOT_PERMITTED;
  return rack_of(theirs.gpu) == rack_of(own_gpu()) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  *granularity = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
  GPU_MODEL_CALL(cuMemAddressReserve);
  if (size == 0 || (size | addr) % kGranularity != 0 || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  char* start =
      addr != 0 ? reserve_addresses(pointer_to(addr), size, MAP_FIXED_NOREPLACE) : nullptr;
  if (start == nullptr) {
    alignment = std::max(alignment, kGranularity);
    char* const wide = reserve_addresses(nullptr, size + alignment, 0);
    if (wide == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
    const size_t margin = -reinterpret_cast<uintptr_t>(wide) % alignment;
    start = wide + margin;
    if (margin != 0) munmap(wide, margin);
    munmap(start + size, alignment - margin);
  }
  *ptr = reinterpret_cast<CUdeviceptr>(start);
  state().reservations[*ptr] = {size};
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
  const std::lock_guard lock(state().mutex);
  const auto entry = state().reservations.extract(ptr);
  if (entry.empty() || entry.mapped().bytes != size) violation("no such reservation is freed");
  if (has_mappings(ptr, size)) violation("a reservation is freed while it is mapped");
  munmap(pointer_to(ptr), size);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* prop, unsigned long long flags) {
  GPU_MODEL_CALL(cuMemCreate);
  if (size == 0 || size % kGranularity != 0 || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if ((prop->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0) {
    if (machine().gpus_per_rack == 0) return CUDA_ERROR_NOT_SUPPORTED;
    if (machine().imex_channel < 0) return CUDA_ERROR_NOT_PERMITTED;
  }
  *handle = hold(std::make_shared<Allocation>(size, *prop));
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  const std::lock_guard lock(state().mutex);
  if (--allocation_of(handle)->references == 0) state().handles.erase(handle);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  GPU_MODEL_CALL(cuMemMap);
  const std::shared_ptr<Allocation>& allocation = allocation_of(handle);
  const auto* reservation = range_holding(state().reservations, ptr);
  if (reservation == nullptr || ptr + size > reservation->first + reservation->second.bytes ||
      ptr % kGranularity != 0 || has_mappings(ptr, size) || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (offset != 0 || size != allocation->header->bytes) return CUDA_ERROR_NOT_SUPPORTED;
  require_all_joined(*allocation);
  allocation->map(pointer_to(ptr));
  state().mappings[ptr] = {size, allocation};
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  const std::lock_guard lock(state().mutex);
  const auto entry = state().mappings.extract(ptr);
  if (entry.empty() || entry.mapped().bytes != size) violation("no such mapping is unmapped");
  reserve_addresses(pointer_to(ptr), size, MAP_FIXED);
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc* desc, size_t count) {
  GPU_MODEL_CALL(cuMemSetAccess);
  const auto mapping = state().mappings.find(ptr);
  if (mapping == state().mappings.end() || mapping->second.bytes != size || count != 1 ||
      desc->location.type != CU_MEM_LOCATION_TYPE_DEVICE || desc->location.id != 0 ||
      desc->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (const CUresult refusal = check_peer_access(*mapping->second.allocation->header)) {
    return refusal;
  }
  mapping->second.accessible = true;
  // Only multimem instructions may use a multicast address.
  if (mapping->second.allocation->header->devices == 0)
    mprotect(pointer_to(ptr), size, PROT_READ | PROT_WRITE);
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags) {
  GPU_MODEL_CALL(cuMemExportToShareableHandle);
  const Allocation& allocation = *allocation_of(handle);
  if ((allocation.header->properties.requestedHandleTypes & handleType) == 0 || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (handleType == CU_MEM_HANDLE_TYPE_FABRIC) {
    *static_cast<CUmemFabricHandle*>(shareableHandle) = fabric_handle_of(allocation.name());
  } else {
    *static_cast<int*>(shareableHandle) = fcntl(allocation.descriptor, F_DUPFD, 0);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* osHandle,
                                        CUmemAllocationHandleType shHandleType) {
  GPU_MODEL_CALL(cuMemImportFromShareableHandle);
  int descriptor = -1;
  if (shHandleType == CU_MEM_HANDLE_TYPE_FABRIC) {
    descriptor = file_of(*static_cast<CUmemFabricHandle*>(osHandle)).open();
  } else {
    descriptor = fcntl(static_cast<int>(reinterpret_cast<intptr_t>(osHandle)), F_DUPFD_CLOEXEC, 0);
  }
  if (descriptor < 0) return CUDA_ERROR_INVALID_VALUE;
  const auto allocation = std::make_shared<Allocation>(descriptor);
  const CUresult result = check_import(*allocation->header, shHandleType);
  if (result == CUDA_SUCCESS) *handle = hold(allocation);
  return result;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* addr) {
  GPU_MODEL_CALL(cuMemRetainAllocationHandle);
  const auto* mapping = range_holding(state().mappings, reinterpret_cast<CUdeviceptr>(addr));
  if (mapping == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *handle = hold(mapping->second.allocation);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* prop,
                                                CUmemGenericAllocationHandle handle) {
  GPU_MODEL_CALL(cuMemGetAllocationPropertiesFromHandle);
  *prop = allocation_of(handle)->header->properties;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr* pbase, size_t* psize, CUdeviceptr dptr) {
  GPU_MODEL_CALL(cuMemGetAddressRange);
  const auto* mapping = range_holding(state().mappings, dptr);
  if (mapping == nullptr) return CUDA_ERROR_NOT_FOUND;
  *pbase = mapping->first;
  *psize = mapping->second.bytes;
  return CUDA_SUCCESS;
}
