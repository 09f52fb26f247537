// Heaps that start empty and grow by mapping more memory at the top. Blocks never move.
#pragma once

#include "heaps/allocating_heap.hpp"

namespace isomem::heap {

class DynamicHeap : public AllocatingHeap {
 public:
  DynamicHeap(const isomem_heap_config& config, const char* kind, BackingFactory make_backing)
      : AllocatingHeap(config, kind, make_backing) {}

 private:
  void grow(const isomem_group& world, uint64_t bytes) final;
  uint64_t preferred_step_bytes() const;
};

class DynamicDeviceHeap final : public DynamicHeap {
 public:
  explicit DynamicDeviceHeap(const isomem_heap_config& config)
      : DynamicHeap(config, "dynamic device heap", make_vmm_backing) {}
};

class DynamicSystemHeap final : public DynamicHeap {
 public:
  explicit DynamicSystemHeap(const isomem_heap_config& config)
      : DynamicHeap(config, "dynamic system-memory heap", make_system_backing) {}
};

}  // namespace isomem::heap
