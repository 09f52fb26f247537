#include "heaps/allocating_heap.hpp"

#include <algorithm>
#include <bit>
#include <isomem/support/fail.hpp>

#include "units.hpp"

namespace isomem::heap {

AllocatingHeap::AllocatingHeap(const isomem_heap_config& config, const char* kind,
                               BackingFactory make_backing)
    : SymmetricHeap(config, kind, make_backing),
      multicasts_(parts(), span()),
      base_(base()),
      allocator_(blocks_span_steps()) {
  for (const uint64_t theirs : bases()) base_bits_ |= theirs;
  const bool common =
      base_ != nullptr && std::ranges::count(bases(), bases()[0]) == std::ssize(bases());
  log(fmt::format(
      "up to {} bytes a PE, {} PE(s) mapped, {}", span(), parts().domain->size(),
      common ? fmt::format("at {} on every PE", address_text(base_)) : "with no common address"));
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
          alignment > kPageBytes ? fmt::format(" aligned to {}", alignment) : "";
      support::fail(failure.status(),
                    "cannot allocate {} bytes{}: the heap has {} bytes free of {} (the largest "
                    "piece is {}), and cannot grow: {}",
                    bytes, aligned, allocator_.free_bytes(), capacity(), allocator_.largest_hole(),
                    failure.what());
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
      return false;  // The caller may still find a large enough hole elsewhere.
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
  support::fail(ISOMEM_ERROR_INVALID_VALUE, "{} is {} the symmetric heap", address,
                offset_of(address) < capacity() ? "in no live allocation of" : "not in");
}

void AllocatingHeap::add_step(const isomem_group& world, uint64_t bytes) {
  auto step = std::make_unique<Step>(parts(), capacity(), bytes);
  const std::vector<uint64_t> addresses = step->share(world);
  multicasts_.add(world, step->region(), Multicasts::OnBindFailure::kLowerLimit);
  steps_.emplace(capacity(), std::move(step));
  if (base_ == nullptr) {  // With legacy IPC, the addresses are known only now.
    base_ = base();
    for (const uint64_t theirs : addresses) base_bits_ |= theirs;
  }
  const std::lock_guard lock(mutex_);
  allocator_.extend(bytes);
  set_committed_bytes(capacity());
}

// An address below the heap wraps around to a huge offset.
uint64_t AllocatingHeap::offset_of(const void* address) const {
  return address_bits(address) - address_bits(base_);
}

uint64_t AllocatingHeap::check_alignment(uint64_t alignment) const {
  if (alignment == 0) return Allocator::kGranularity;
  const uint64_t most = uint64_t{1} << std::countr_zero(base_bits_);
  if (!std::has_single_bit(alignment) || alignment > most) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "the alignment is {}: it must be a power of two, at most {}", alignment, most);
  }
  return std::max(alignment, Allocator::kGranularity);
}

void AllocatingHeap::check_is_block(const void* address, const char* action) const {
  const uint64_t offset = offset_of(address);
  const std::optional<Allocator::Block> block = allocator_.find(offset);
  if (block && block->offset == offset) return;

  std::string cause = "it is not in the symmetric heap";
  if (block) {
    cause = fmt::format("it is {} bytes into the allocation of {} bytes at {}",
                        offset - block->offset, block->bytes, address_text(base_ + block->offset));
  } else if (buffers_.contains(offset)) {
    cause = "it is a registered buffer, for nvshmemx_buffer_unregister_symmetric to remove";
  } else if (offset < capacity()) {
    cause = "it has been freed already (a double free), or was never allocated";
  }
  support::fail(ISOMEM_ERROR_INVALID_VALUE,
                "cannot {} {}: {}; pass a live pointer, just as the allocation returned it", action,
                address, cause);
}

}  // namespace isomem::heap
