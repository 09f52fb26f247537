// Owners of address ranges and allocation handles in CUDA's virtual memory management (VMM).
#pragma once

#include <fcntl.h>

#include "backing/backing.hpp"
#include "backing/cuda_context.hpp"

namespace isomem::heap {

// For destructors. Unlike other CUDA resources, VMM memory and addresses survive their context, so
// they must be released even if it has been destroyed.
template <class Body>
void release_vmm(const CudaContext& context, Body&& body) noexcept {
  support::ignore_errors([&] {
    const DriverScope scope(context.unchecked());
    body();
  });
}

// Exports and imports VMM handles: as file descriptors within a host, and as fabric handles if the
// domain spans hosts.
class HandleSharing {
 public:
  explicit HandleSharing(const isomem_heap_config& config) : fabric_(config.fabric != 0) {}

  bool by_descriptor() const { return !fabric_; }
  CUmemAllocationHandleType type() const {
    return fabric_ ? support::kFabricHandle : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  }
  const char* type_name() const {
    return fabric_ ? "CU_MEM_HANDLE_TYPE_FABRIC" : "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR";
  }

  // These need a current context.
  Descriptor export_descriptor(CUmemGenericAllocationHandle handle) const {
    int number = -1;
    ISOMEM_CU(cuMemExportToShareableHandle, &number, handle, type(), 0);
    fcntl(number, F_SETFD, FD_CLOEXEC);
    return Descriptor(number);
  }
  ShareableHandle export_handle(CUmemGenericAllocationHandle handle) const {
    ShareableHandle shareable{};
    if (fabric_) ISOMEM_CU(cuMemExportToShareableHandle, shareable.data(), handle, type(), 0);
    return shareable;
  }
  CUmemGenericAllocationHandle import_handle(const Descriptor& descriptor,
                                             ShareableHandle shareable) const {
    void* const number = reinterpret_cast<void*>(static_cast<intptr_t>(descriptor.get()));
    CUmemGenericAllocationHandle handle = 0;
    ISOMEM_CU(cuMemImportFromShareableHandle, &handle, fabric_ ? shareable.data() : number, type());
    return handle;
  }

 private:
  bool fabric_;
};

class VmmReservation final : public Mapping {
 public:
  VmmReservation(const CudaContext& context, CUdeviceptr address, uint64_t bytes)
      : context_(context), address_(address), bytes_(bytes) {}
  ~VmmReservation() override {
    release_vmm(context_, [&] { ISOMEM_CU_TRY(cuMemAddressFree, address_, bytes_); });
  }
  char* address() const override { return plain_pointer(address_); }

 private:
  CudaContext context_;
  CUdeviceptr address_;
  uint64_t bytes_;
};

// Owns a handle that was created here, imported from a peer, or retained from the program.
class VmmMemory final : public OwnMemory {
 public:
  VmmMemory(const CudaContext& context, HandleSharing sharing, CUmemGenericAllocationHandle handle)
      : context_(context), sharing_(sharing), handle_(handle) {}
  ~VmmMemory() override {
    release_vmm(context_, [&] {
      if (bytes_ != 0) ISOMEM_CU_TRY(cuMemUnmap, device_pointer(address_), bytes_);
      ISOMEM_CU_TRY(cuMemRelease, handle_);
    });
  }

  // Granting this PE's GPU access also enables peer access, if the memory is on another GPU.
  void map(char* address, uint64_t bytes) {
    ISOMEM_CU(cuMemMap, device_pointer(address), bytes, 0, handle_, 0);
    address_ = address;
    bytes_ = bytes;
    CUmemAccessDesc access{};
    access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    access.location.id = context_.device().handle();
    access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    ISOMEM_CU(cuMemSetAccess, device_pointer(address), bytes, &access, 1);
  }

  CUmemGenericAllocationHandle handle() const { return handle_; }
  char* address() const override { return address_; }

  Descriptor export_descriptor() const override {
    const DriverScope scope(context_);
    return sharing_.export_descriptor(handle_);
  }
  ShareableHandle export_handle() const override {
    const DriverScope scope(context_);
    return sharing_.export_handle(handle_);
  }

 private:
  CudaContext context_;
  HandleSharing sharing_;
  CUmemGenericAllocationHandle handle_;
  char* address_ = nullptr;
  uint64_t bytes_ = 0;
};

}  // namespace isomem::heap
