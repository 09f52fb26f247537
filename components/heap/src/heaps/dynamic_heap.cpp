#include "heaps/dynamic_heap.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

#include "units.hpp"

namespace isomem::heap {

void DynamicHeap::grow(const isomem_group& world, uint64_t bytes) {
  if (bytes > span() - capacity()) {
    throw support::Error(ISOMEM_ERROR_OUT_OF_MEMORY, "its limit is " + bytes_text(span()) +
                                                         "; raise NVSHMEM_MAX_MEMORY_PER_GPU");
  }
  const uint64_t needed = round_up(bytes, kPageBytes);
  for (uint64_t step = std::max(needed, generous_step());; step = needed) {
    try {
      add_step(world, step);
      log("grew by " + bytes_text(step) + " to " + std::to_string(capacity()));
      return;
    } catch (const support::Error& failure) {
      if (failure.status() != ISOMEM_ERROR_OUT_OF_MEMORY) throw;
      // PEs may draw on the same memory, so none goes on until all have given theirs back.
      support::allgather(world, step);
      if (step == needed) throw;
    }
  }
}

// Growing by half keeps the steps few, and the cap bounds what may never be used.
uint64_t DynamicHeap::generous_step() const {
  constexpr uint64_t kMaxSpareBytes = 512 * kMiB;
  const uint64_t wanted =
      std::max(parts().config.growth_bytes, std::min(capacity() / 2, kMaxSpareBytes));
  return round_up(std::min(wanted, span() - capacity()), kPageBytes);
}

}  // namespace isomem::heap
