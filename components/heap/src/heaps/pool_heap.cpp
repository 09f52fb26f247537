#include "heaps/pool_heap.hpp"

#include <algorithm>
#include <isomem/support/fail.hpp>

namespace isomem::heap {

void PoolHeap::commit(const isomem_group& group, uint64_t offset, uint64_t bytes) {
  if (offset >= span() || bytes > span() - offset) {
    support::fail(ISOMEM_ERROR_OUT_OF_MEMORY,
                  "{} bytes at offset {} run past the end of a pool of {} bytes", bytes, offset,
                  span());
  }
  const uint64_t into_step = offset % step_bytes_;
  if (bytes > step_bytes_ - into_step) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "{} bytes at offset {} do not lie within one step of {} bytes", bytes, offset,
                  step_bytes_);
  }
  step_at(offset - into_step).share(group);
}

Step& PoolHeap::step_at(uint64_t start) {
  const std::lock_guard lock(mutex_);
  const uint64_t bytes = std::min(step_bytes_, span() - start);
  return steps_.try_emplace(start, parts(), start, bytes).first->second;
}

}  // namespace isomem::heap
