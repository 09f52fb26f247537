// A PE's GPU: its memory, its CUDA context, and what the topology needs to know about it.
#pragma once

#include <isomem/abi/services.h>

#include <isomem/support/cuda/availability.hpp>
#include <memory>
#include <string>

#include "memory/memory.hpp"
#include "topology/topology.hpp"

namespace isomem::runtime {

using support::has_current_context;

// Writes and copies never wait for running kernels.
class Gpu : public Memory {
 public:
  virtual void* context() const = 0;
  virtual const GpuRecord& record() const = 0;
  virtual const std::string& pci_address() const = 0;  // In lower case, as in sysfs.
  // Whether a blocking stream is being captured, or this thread is in a capture that forbids
  // cudaMalloc.
  virtual bool is_capturing() const = 0;
  // Pins whole pages of host memory for as long as this object lives, and returns the address at
  // which kernels see them.
  virtual void* register_host_memory(void* pages, uint64_t bytes) = 0;
};

// Opens the GPU of the current context. Without one it opens device 0, and makes that device's
// primary context current. Throws if the GPU cannot be used.
std::unique_ptr<Gpu> open_gpu(const isomem_services& services);

// Throws, with the reason, unless this process can create memory that other hosts' GPUs can import.
void require_fabric_handles(const Gpu& gpu);

}  // namespace isomem::runtime
