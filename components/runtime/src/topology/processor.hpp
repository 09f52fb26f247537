// Where a PE's heap lies, and whether it has a GPU.
#pragma once

#include <functional>

#include "topology/gpu.hpp"

namespace isomem::runtime {

struct Processor {
  int32_t heap_memory = ISOMEM_MEMORY_HOST;
  std::unique_ptr<Gpu> gpu;
};

struct GpuUse {
  bool has_context = false;
  bool has_device_code = false;
};

// Follows NVSHMEM_HEAP_KIND. `open` is called only if the process has a use for a GPU.
Processor choose_processor(const isomem_services& services, GpuUse use,
                           const std::function<std::unique_ptr<Gpu>()>& open);

}  // namespace isomem::runtime
