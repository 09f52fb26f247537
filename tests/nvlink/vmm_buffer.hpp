// VMM memory, allocated as a program would for nvshmemx_buffer_register_symmetric.
#pragma once

#include <isomem/support/cuda/driver.hpp>
#include <numeric>
#include <vector>

namespace isomem::nvlink {

inline constexpr size_t kPage = 2 << 20;

// Allocations of the given sizes at consecutive addresses. They are on the current context's
// device, unless `device_offset` selects a later one.
class VmmBuffer {
 public:
  explicit VmmBuffer(std::vector<size_t> pieces,
                     CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                     int device_offset = 0)
      : bytes(std::accumulate(pieces.begin(), pieces.end(), size_t{0})),
        pieces_(std::move(pieces)) {
    CUdevice device = 0;
    ISOMEM_CU(cuCtxGetDevice, &device);
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = type;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device + device_offset};
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    ISOMEM_CU(cuMemAddressReserve, &start_, bytes, 0, 0, 0);
    CUdeviceptr at = start_;
    for (const size_t piece : pieces_) {
      CUmemGenericAllocationHandle handle = 0;
      ISOMEM_CU(cuMemCreate, &handle, piece, &properties, 0);
      ISOMEM_CU(cuMemMap, at, piece, 0, handle, 0);
      ISOMEM_CU(cuMemRelease, handle);
      ISOMEM_CU(cuMemSetAccess, at, piece, &access, 1);
      at += piece;
    }
  }
  VmmBuffer(const VmmBuffer&) = delete;
  VmmBuffer& operator=(const VmmBuffer&) = delete;
  ~VmmBuffer() {  // NOLINT(bugprone-exception-escape): the driver has been found by now.
    CUdeviceptr at = start_;
    for (const size_t piece : pieces_) {
      ISOMEM_CU_TRY(cuMemUnmap, at, piece);
      at += piece;
    }
    ISOMEM_CU_TRY(cuMemAddressFree, start_, bytes);
  }

  char* get() const { return reinterpret_cast<char*>(start_); }

  const size_t bytes;

 private:
  std::vector<size_t> pieces_;
  CUdeviceptr start_ = 0;
};

}  // namespace isomem::nvlink
