#include "heaps/allocating_heap.hpp"

#include <algorithm>
#include <bit>
#include <isomem/support/error.hpp>

#include "units.hpp"

namespace isomem::heap {

AllocatingHeap::AllocatingHeap(const isomem_heap_config& config, const char* kind,
                               BackingFactory make_backing)
    : SymmetricHeap(config, kind, make_backing),
      multicasts_(parts(), span()),
      base_(base()),
      allocator_(steps_join()) {
  for (const uint64_t theirs : bases()) base_bits_ |= theirs;
  const bool common = base_ != nullptr && std::equal(bases().begin() + 1, bases().end(),
                                                     bases().begin(), bases().end() - 1);
  log("up to " + bytes_text(span()) + " a PE, " + std::to_string(parts().domain->size()) +
      " PE(s) mapped, " +
      (common ? "at " + address_text(base_) + " on every PE" : "with no common address"));
}

isomem_heap_layout AllocatingHeap::layout() const {
  isomem_heap_layout layout = SymmetricHeap::layout();
  layout.multicast_limit = multicasts_.limit();
  return layout;
}

char* AllocatingHeap::allocate(const isomem_group& world, uint64_t bytes, uint64_t alignment) {
  alignment = check_alignment(alignment);
  if (bytes == 0) return nullptr;
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto offset = allocator_.allocate(bytes, alignment)) return base_ + *offset;
    }
    try {
      grow(world, bytes > span() ? bytes : allocator_.shortfall(bytes, alignment));
    } catch (const support::Error& failure) {
      const std::string aligned =
          alignment > kPageBytes ? " aligned to " + std::to_string(alignment) : "";
      throw support::Error(failure.status(),
                           "cannot allocate " + bytes_text(bytes) + aligned + ": the heap has " +
                               bytes_text(allocator_.free_bytes()) + " free of " +
                               std::to_string(capacity()) + " (the largest piece is " +
                               std::to_string(allocator_.largest_hole()) +
                               "), and cannot grow: " + failure.what());
    }
  }
}

bool AllocatingHeap::resize(const isomem_group& world, const void* block, uint64_t bytes) {
  check_is_block(block, "resize");
  if (bytes == 0) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE, "cannot resize a block to 0 bytes: free it");
  }
  if (bytes > span()) return false;
  const uint64_t offset = offset_of(block);
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      if (allocator_.resize(offset, bytes)) return true;
    }
    const std::optional<uint64_t> shortfall = allocator_.resize_shortfall(offset, bytes);
    if (!shortfall) return false;
    try {
      grow(world, *shortfall);
    } catch (const support::Error& failure) {
      if (failure.status() != ISOMEM_ERROR_OUT_OF_MEMORY) throw;
      return false;  // It may still fit in a hole further down.
    }
  }
}

void AllocatingHeap::free(const void* block) {
  const std::lock_guard lock(mutex_);
  if (block != nullptr && !allocator_.free(offset_of(block))) check_is_block(block, "free");
}

AllocatingHeap::Block AllocatingHeap::find(const void* address) const {
  const std::lock_guard lock(mutex_);
  if (const auto block = allocator_.find(offset_of(address))) {
    return {base_ + block->offset, block->bytes};
  }
  throw support::Error(
      ISOMEM_ERROR_INVALID_VALUE,
      address_text(address) + (offset_of(address) < capacity()
                                   ? " is in no live allocation of the symmetric heap"
                                   : " is not in the symmetric heap"));
}

void AllocatingHeap::add_step(const isomem_group& world, uint64_t bytes) {
  auto step = std::make_unique<Step>(parts(), capacity(), bytes);
  const std::vector<uint64_t> addresses = step->share(world);
  multicasts_.add(world, step->region(), true);
  steps_.emplace(capacity(), std::move(step));
  if (base_ == nullptr) {  // The backing has only now picked the addresses.
    base_ = base();
    for (const uint64_t theirs : addresses) base_bits_ |= theirs;
  }
  const std::lock_guard lock(mutex_);
  allocator_.extend(bytes);
  publish(capacity());
}

// An address below the heap gives a huge offset.
uint64_t AllocatingHeap::offset_of(const void* address) const {
  return address_bits(address) - address_bits(base_);
}

uint64_t AllocatingHeap::check_alignment(uint64_t alignment) const {
  if (alignment == 0) return Allocator::kGrain;
  const uint64_t most = uint64_t{1} << std::countr_zero(base_bits_);
  if (!std::has_single_bit(alignment) || alignment > most) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         "the alignment is " + std::to_string(alignment) +
                             ": it must be a power of two, at most " + std::to_string(most));
  }
  return std::max(alignment, Allocator::kGrain);
}

void AllocatingHeap::check_is_block(const void* address, const char* action) const {
  const uint64_t offset = offset_of(address);
  const std::optional<Allocator::Block> block = allocator_.find(offset);
  if (block && block->offset == offset) return;

  std::string cause = "it is not in the symmetric heap";
  if (block) {
    cause = "it is " + bytes_text(offset - block->offset) + " into the allocation of " +
            bytes_text(block->bytes) + " at " + address_text(base_ + block->offset);
  } else if (buffers_.contains(offset)) {
    cause = "it is a registered buffer, for nvshmemx_buffer_unregister_symmetric to remove";
  } else if (offset < capacity()) {
    cause = "it has been freed already (a double free), or was never allocated";
  }
  throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                       std::string("cannot ") + action + " " + address_text(address) + ": " +
                           cause + "; pass a live pointer, just as the allocation returned it");
}

}  // namespace isomem::heap
