// Addresses and handles of CUDA's virtual memory management.
#pragma once

#include <fcntl.h>

#include "backing.hpp"
#include "gpu.hpp"

namespace isomem::heap {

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
  VmmReservation(const Gpu& gpu, CUdeviceptr address, uint64_t bytes)
      : gpu_(gpu), address_(address), bytes_(bytes) {}
  ~VmmReservation() override {
    gpu_.release([&] { ISOMEM_CU_TRY(cuMemAddressFree, address_, bytes_); });
  }
  char* address() const override { return host_pointer(address_); }

 private:
  const Gpu& gpu_;
  CUdeviceptr address_;
  uint64_t bytes_;
};

// Owns a handle that was made here, imported, or retained from the program.
class VmmMemory final : public OwnMemory {
 public:
  VmmMemory(const Gpu& gpu, HandleSharing sharing, CUmemGenericAllocationHandle handle)
      : gpu_(gpu), sharing_(sharing), handle_(handle) {}
  ~VmmMemory() override {
    gpu_.release([&] {
      if (bytes_ != 0) ISOMEM_CU_TRY(cuMemUnmap, support::device_pointer(address_), bytes_);
      ISOMEM_CU_TRY(cuMemRelease, handle_);
    });
  }

  // Access for this PE's GPU is all the peer access that memory on another GPU needs.
  void map(char* address, uint64_t bytes) {
    ISOMEM_CU(cuMemMap, support::device_pointer(address), bytes, 0, handle_, 0);
    address_ = address;
    bytes_ = bytes;
    CUmemAccessDesc access{};
    access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    access.location.id = gpu_.device();
    access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    ISOMEM_CU(cuMemSetAccess, support::device_pointer(address), bytes, &access, 1);
  }

  CUmemGenericAllocationHandle handle() const { return handle_; }
  char* address() const override { return address_; }

  Descriptor export_descriptor() const override {
    const auto scope = gpu_.enter();
    return sharing_.export_descriptor(handle_);
  }
  Ticket export_ticket() const override {
    const auto scope = gpu_.enter();
    return sharing_.export_ticket(handle_);
  }

 private:
  const Gpu& gpu_;
  HandleSharing sharing_;
  CUmemGenericAllocationHandle handle_;
  char* address_ = nullptr;
  uint64_t bytes_ = 0;
};

}  // namespace isomem::heap
