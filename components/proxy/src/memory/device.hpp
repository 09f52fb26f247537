// All that the proxy asks of a GPU. Tests put a stand-in here.
#pragma once

#include <isomem/abi/services.h>

#include <memory>

#include "common.hpp"

namespace isomem::proxy {

class Device {
 public:
  virtual ~Device() = default;

  // All last as long as the device: pinned memory for copies, pinned memory for kernels, and GPU
  // memory with the given contents.
  virtual void* allocate_pinned(uint64_t bytes) = 0;
  virtual void* allocate_mapped(uint64_t bytes) = 0;
  virtual void* allocate(const void* contents, uint64_t bytes) = 0;

  // How to reach an address. Throws if it came from a kernel and only kernels can use it.
  virtual Location locate(void* address, bool from_kernel) = 0;

  // Copies from and to pinned memory. They run in order, even while a kernel fills the GPU.
  virtual void start_upload(void* to, const void* from, uint64_t bytes) = 0;
  virtual void start_download(void* to, const void* from, uint64_t bytes) = 0;
  virtual void finish_copies() = 0;

  // Whether a running kernel sees a NIC's writes in the order in which they were made.
  virtual bool orders_nic_writes() = 0;
  // A descriptor for the caller to close, or -1.
  virtual int export_dmabuf(void* address, uint64_t bytes) = 0;
};

std::unique_ptr<Device> open_cuda_device(void* context, const isomem_services& services);

}  // namespace isomem::proxy
