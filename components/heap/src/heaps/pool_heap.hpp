// A heap with no allocator, for teams' scratch memory. A step has memory only on the PEs that use
// it.
#pragma once

#include <map>
#include <mutex>

#include "heaps/symmetric_heap.hpp"

namespace isomem::heap {

// A step is kept once this PE has committed it, even if the group then fails. Another group may be
// using it, and the peers' mappings of it remain valid for the next attempt.
class PoolHeap final : public SymmetricHeap {
 public:
  PoolHeap(const isomem_heap_config& config, BackingFactory make_backing)
      : SymmetricHeap(config, "pool", make_backing), step_bytes_(pool_step_bytes(config)) {}

  // Collective over `group`. Threads may call it at once for different groups.
  void commit(const isomem_group& group, uint64_t offset, uint64_t bytes);

 private:
  Step& step_at(uint64_t start);

  const uint64_t step_bytes_;
  std::mutex mutex_;
  std::map<uint64_t, Step> steps_;
};

}  // namespace isomem::heap
