#include "heaps/allocator.hpp"

#include <algorithm>

#include "units.hpp"

namespace isomem::heap {

void Allocator::extend(uint64_t bytes) {
  make_hole(extents_.emplace_hint(extents_.end(), capacity_, Extent{bytes, 0, !steps_join_}));
  capacity_ += bytes;
}

void Allocator::skip_to(uint64_t capacity) {
  uint64_t start = capacity_;
  if (!extents_.empty() && extents_.rbegin()->second.asked == kSkipped) {
    start = extents_.rbegin()->first;
    extents_.erase(start);
  }
  if (capacity > start) extents_.emplace(start, Extent{capacity - start, kSkipped, true});
  capacity_ = capacity;
}

std::optional<uint64_t> Allocator::allocate(uint64_t bytes, uint64_t alignment) {
  if (bytes > free_bytes_) return std::nullopt;
  const auto hole = choose_hole(round_up(bytes, kGrain), alignment);
  if (hole == holes_.end()) return std::nullopt;

  auto block = extents_.find(hole->second);
  free_bytes_ -= hole->first;
  holes_.erase(hole);
  if (const uint64_t padding = round_up(block->first, alignment) - block->first; padding != 0) {
    const auto below = block;
    block = split(below, padding);
    list_hole(below);
  }
  trim(block, bytes);
  return block->first;
}

bool Allocator::free(uint64_t offset) {
  const auto block = extents_.find(offset);
  if (block == extents_.end() || block->second.asked == 0 || block->second.asked == kSkipped)
    return false;
  make_hole(block);
  return true;
}

bool Allocator::resize(uint64_t offset, uint64_t bytes) {
  const auto block = extents_.find(offset);
  const auto next = std::next(block);
  const uint64_t room = block->second.bytes + (is_joinable_hole(next) ? next->second.bytes : 0);
  if (bytes > room) return false;
  absorb_next_hole(block);
  trim(block, bytes);
  return true;
}

std::optional<Allocator::Block> Allocator::find(uint64_t offset) const {
  if (offset >= capacity_) return std::nullopt;
  const auto& [start, extent] = *std::prev(extents_.upper_bound(offset));
  if (extent.asked == kSkipped || offset - start >= extent.asked) return std::nullopt;
  return Block{start, extent.asked};
}

uint64_t Allocator::shortfall(uint64_t bytes, uint64_t alignment) const {
  uint64_t start = capacity_;
  if (steps_join_ && !extents_.empty() && extents_.rbegin()->second.asked == 0) {
    start = extents_.rbegin()->first;
  }
  return round_up(start, alignment) + round_up(bytes, kGrain) - capacity_;
}

std::optional<uint64_t> Allocator::resize_shortfall(uint64_t offset, uint64_t bytes) const {
  auto above = extents_.upper_bound(offset);
  if (is_joinable_hole(above)) ++above;
  if (!steps_join_ || above != extents_.end()) return std::nullopt;
  return offset + round_up(bytes, kGrain) - capacity_;
}

// Padding leaves many holes that are large enough but misaligned. So after a few tries this skips
// to those that fit wherever they lie, and looks at the others only if there is none.
Allocator::Holes::iterator Allocator::choose_hole(uint64_t bytes, uint64_t alignment) {
  constexpr int kTries = 8;
  const auto fits = [&](const Holes::value_type& hole) {
    return round_up(hole.second, alignment) + bytes <= hole.second + hole.first;
  };
  auto hole = holes_.lower_bound({bytes, 0});
  for (int tries = 0; tries < kTries; ++tries, ++hole) {
    if (hole == holes_.end() || fits(*hole)) return hole;
  }
  const auto roomy = holes_.lower_bound({bytes + alignment - kGrain, 0});
  return roomy != holes_.end() ? roomy : std::find_if(hole, holes_.end(), fits);
}

bool Allocator::is_joinable_hole(Extents::const_iterator extent) const {
  return extent != extents_.end() && extent->second.asked == 0 && !extent->second.fenced;
}

// Gives the upper part.
Allocator::Extents::iterator Allocator::split(Extents::iterator extent, uint64_t lower_bytes) {
  const uint64_t upper_bytes = std::exchange(extent->second.bytes, lower_bytes) - lower_bytes;
  return extents_.emplace_hint(std::next(extent), extent->first + lower_bytes,
                               Extent{upper_bytes, 0, false});
}

void Allocator::absorb_next_hole(Extents::iterator extent) {
  const auto next = std::next(extent);
  if (!is_joinable_hole(next)) return;
  unlist_hole(next);
  extent->second.bytes += next->second.bytes;
  extents_.erase(next);
}

void Allocator::trim(Extents::iterator block, uint64_t asked) {
  block->second.asked = asked;
  const uint64_t kept = round_up(asked, kGrain);
  if (kept < block->second.bytes) list_hole(split(block, kept));
}

void Allocator::make_hole(Extents::iterator extent) {
  extent->second.asked = 0;
  absorb_next_hole(extent);
  if (extent != extents_.begin() && !extent->second.fenced) {
    if (const auto below = std::prev(extent); below->second.asked == 0) {
      unlist_hole(below);
      below->second.bytes += extent->second.bytes;
      extents_.erase(extent);
      extent = below;
    }
  }
  list_hole(extent);
}

void Allocator::list_hole(Extents::iterator extent) {
  holes_.emplace(extent->second.bytes, extent->first);
  free_bytes_ += extent->second.bytes;
}

void Allocator::unlist_hole(Extents::iterator extent) {
  holes_.erase({extent->second.bytes, extent->first});
  free_bytes_ -= extent->second.bytes;
}

}  // namespace isomem::heap
