#include "heaps/dynamic_heap.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>

#include "units.hpp"

namespace isomem::heap {

void DynamicHeap::grow(const isomem_group& world, uint64_t bytes) {
  if (bytes > span() - capacity()) {
    support::fail(ISOMEM_ERROR_OUT_OF_MEMORY,
                  "its limit is {} bytes; raise NVSHMEM_MAX_MEMORY_PER_GPU", span());
  }
  const uint64_t needed = round_up(bytes, kPageBytes);
  for (uint64_t step = std::max(needed, preferred_step_bytes());; step = needed) {
    try {
      add_step(world, step);
      log(fmt::format("grew by {} bytes to {}", step, capacity()));
      return;
    } catch (const support::Error& failure) {
      if (failure.status() != ISOMEM_ERROR_OUT_OF_MEMORY) throw;
      // PEs may share a GPU or a machine, so this barrier lets all of them roll back before any
      // retries.
      support::allgather(world, step);
      if (step == needed) throw;
    }
  }
}

// Growing by half keeps the number of steps small, and the cap limits the memory that is wasted.
uint64_t DynamicHeap::preferred_step_bytes() const {
  constexpr uint64_t kMaxSpareBytes = 512 * kMiB;
  const uint64_t wanted =
      std::max(parts().config.growth_bytes, std::min(capacity() / 2, kMaxSpareBytes));
  return round_up(std::min(wanted, span() - capacity()), kPageBytes);
}

}  // namespace isomem::heap
