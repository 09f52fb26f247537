// Decides whether a PE uses a GPU, and whether its heap is in GPU or host memory.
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

// Follows NVSHMEM_HEAP_KIND. `open` is called only if the process needs a GPU.
Processor choose_processor(const isomem_services& services, GpuUse use,
                           const std::function<std::unique_ptr<Gpu>()>& open);

}  // namespace isomem::runtime
