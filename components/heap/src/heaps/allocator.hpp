// Hands out offsets. The same calls in the same order give the same answers on every PE, and all
// bookkeeping is in private host memory, where no stray put can reach it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace isomem::heap {

// Best fit, lowest offset first; free neighbours merge at once. Not thread-safe.
class Allocator {
 public:
  static constexpr uint64_t kGrain = 256;

  struct Block {
    uint64_t offset;
    uint64_t bytes;  // As asked for.
  };

  // With `steps_join` false, no block spans two of the ranges given to extend().
  explicit Allocator(bool steps_join = true) : steps_join_(steps_join) {}

  // Adds `bytes`, a multiple of kGrain, at the top.
  void extend(uint64_t bytes);

  // Moves the top, over addresses that are never handed out. It comes down only over such.
  void skip_to(uint64_t capacity);

  // `bytes` is above zero; `alignment` is a power of two, kGrain or more.
  std::optional<uint64_t> allocate(uint64_t bytes, uint64_t alignment);
  // Whether a live block began at `offset`.
  bool free(uint64_t offset);
  // Whether the live block at `offset` could take the size where it is.
  bool resize(uint64_t offset, uint64_t bytes);

  // The live block that holds `offset`.
  std::optional<Block> find(uint64_t offset) const;

  // What extend() must add for a call that has just failed to succeed.
  uint64_t shortfall(uint64_t bytes, uint64_t alignment) const;
  std::optional<uint64_t> resize_shortfall(uint64_t offset, uint64_t bytes) const;

  uint64_t capacity() const { return capacity_; }
  uint64_t free_bytes() const { return free_bytes_; }
  uint64_t largest_hole() const { return holes_.empty() ? 0 : holes_.rbegin()->first; }

 private:
  static constexpr uint64_t kSkipped = ~uint64_t{0};

  struct Extent {
    uint64_t bytes;
    uint64_t asked;  // Zero for a hole, and kSkipped for what is neither hole nor block.
    bool fenced;     // It never merges with the extent below.
  };
  using Extents = std::map<uint64_t, Extent>;
  using Holes = std::set<std::pair<uint64_t, uint64_t>>;

  Holes::iterator choose_hole(uint64_t bytes, uint64_t alignment);
  bool is_joinable_hole(Extents::const_iterator extent) const;
  Extents::iterator split(Extents::iterator extent, uint64_t lower_bytes);
  void absorb_next_hole(Extents::iterator extent);
  void trim(Extents::iterator block, uint64_t asked);
  void make_hole(Extents::iterator extent);
  void list_hole(Extents::iterator extent);
  void unlist_hole(Extents::iterator extent);

  bool steps_join_;
  Extents extents_;  // By offset; they tile [0, capacity_).
  Holes holes_;      // Size, then offset.
  uint64_t capacity_ = 0;
  uint64_t free_bytes_ = 0;
};

}  // namespace isomem::heap
