// A PE's GPU.
#pragma once

#include <memory>
#include <string>

#include "memory/memory.hpp"
#include "topology/topology.hpp"

namespace isomem::runtime {

// None of its writes waits for running kernels.
class Gpu : public Memory {
 public:
  virtual void* context() const = 0;
  virtual const GpuRecord& record() const = 0;
  virtual const std::string& pci_address() const = 0;
  // Whether a blocking stream is being captured, or this thread is in a capture that bars
  // cudaMalloc.
  virtual bool is_capturing() const = 0;
  // Pins whole pages of host memory for as long as this object lives; gives kernels' address.
  virtual void* lend(void* pages, uint64_t bytes) = 0;
};

// It does not load the driver.
bool has_current_context();

// The GPU of the current context; with none, device 0, which becomes current. Throws if unusable.
std::unique_ptr<Gpu> open_gpu(const isomem_services& services);

// Throws, with the reason, unless this process can make memory that other hosts' GPUs can import.
void require_fabric_handles(const Gpu& gpu);

}  // namespace isomem::runtime
