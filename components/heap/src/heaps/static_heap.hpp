// Heaps that commit all their memory at once.
#pragma once

#include <isomem/support/fail.hpp>

#include "heaps/allocating_heap.hpp"

namespace isomem::heap {

class StaticHeap : public AllocatingHeap {
 protected:
  StaticHeap(const isomem_heap_config& config, const char* kind, BackingFactory make_backing)
      : AllocatingHeap(config, kind, make_backing) {
    try {
      add_step(*config.job->world, span());
    } catch (const support::Error& failure) {
      support::fail(failure.status(), "cannot make a heap of {} bytes (NVSHMEM_SYMMETRIC_SIZE): {}",
                    span(), failure.what());
    }
  }

 private:
  void grow(const isomem_group&, uint64_t) final {
    throw support::Error(ISOMEM_ERROR_OUT_OF_MEMORY,
                         "its size is fixed; raise NVSHMEM_SYMMETRIC_SIZE");
  }
};

class StaticDeviceHeap final : public StaticHeap {
 public:
  explicit StaticDeviceHeap(const isomem_heap_config& config)
      : StaticHeap(config, "static device heap", make_ipc_backing) {}
};

class StaticSystemHeap final : public StaticHeap {
 public:
  explicit StaticSystemHeap(const isomem_heap_config& config)
      : StaticHeap(config, "static system-memory heap", make_system_backing) {}
};

}  // namespace isomem::heap
