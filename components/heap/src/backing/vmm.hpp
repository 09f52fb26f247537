// Addresses and handles of CUDA's virtual memory management.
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

// How handles travel between the PEs of one domain.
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

  // These need a current context. A fabric handle is 64 bytes of plain data: a ticket.
  Descriptor export_descriptor(CUmemGenericAllocationHandle handle) const {
    int number = -1;
    ISOMEM_CU(cuMemExportToShareableHandle, &number, handle, type(), 0);
    fcntl(number, F_SETFD, FD_CLOEXEC);
    return Descriptor(number);
  }
  Ticket export_ticket(CUmemGenericAllocationHandle handle) const {
    Ticket ticket{};
    if (fabric_) ISOMEM_CU(cuMemExportToShareableHandle, ticket.data(), handle, type(), 0);
    return ticket;
  }
  CUmemGenericAllocationHandle import_handle(const Descriptor& descriptor, Ticket ticket) const {
    void* const number = reinterpret_cast<void*>(static_cast<intptr_t>(descriptor.get()));
    CUmemGenericAllocationHandle handle = 0;
    ISOMEM_CU(cuMemImportFromShareableHandle, &handle, fabric_ ? ticket.data() : number, type());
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

// Owns a handle that was made here, imported, or retained from the program.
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

  // Access for this PE's GPU is all the peer access that memory on another GPU needs.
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
  Ticket export_ticket() const override {
    const DriverScope scope(context_);
    return sharing_.export_ticket(handle_);
  }

 private:
  CudaContext context_;
  HandleSharing sharing_;
  CUmemGenericAllocationHandle handle_;
  char* address_ = nullptr;
  uint64_t bytes_ = 0;
};

}  // namespace isomem::heap
