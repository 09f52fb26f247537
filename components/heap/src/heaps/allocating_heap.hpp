// A heap with an allocator, behind nvshmem_malloc and the registration of user buffers.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "heaps/allocator.hpp"
#include "heaps/symmetric_heap.hpp"
#include "mapping/multicasts.hpp"

namespace isomem::heap {

// One thread at a time allocates, resizes and frees. Any thread may call find().
class AllocatingHeap : public SymmetricHeap {
 public:
  struct Block {
    char* address;
    uint64_t bytes;
  };

  AllocatingHeap* as_allocating() final { return this; }
  isomem_heap_layout layout() const final;
  Multicasts& multicasts() { return multicasts_; }

  char* allocate(const isomem_group& world, uint64_t bytes, uint64_t alignment);
  bool resize(const isomem_group& world, const void* block, uint64_t bytes);
  void free(const void* block);
  Block find(const void* address) const;

  // See isomem_heap_register_buffer and isomem_heap_unregister_buffer.
  char* register_buffer(const isomem_group& world, char* buffer, uint64_t bytes,
                        const void* wanted);
  void unregister_buffer(const void* address, uint64_t bytes);

 protected:
  AllocatingHeap(const isomem_heap_config& config, const char* kind, BackingFactory make_backing);

  // Collective. Adds at least `bytes`, or throws OUT_OF_MEMORY with the reason.
  virtual void grow(const isomem_group& world, uint64_t bytes) = 0;

  // Collective. Adds exactly `bytes` on all PEs, or throws on all and changes nothing.
  void add_step(const isomem_group& world, uint64_t bytes);
  uint64_t capacity() const { return allocator_.capacity(); }

 private:
  uint64_t offset_of(const void* address) const;
  uint64_t check_alignment(uint64_t alignment) const;
  void check_is_block(const void* address, const char* action) const;

  std::vector<uint64_t> allocation_sizes(char* buffer, uint64_t bytes) const;
  bool is_unmapped(uint64_t offset, uint64_t bytes) const;
  uint64_t find_unmapped_range(uint64_t bytes) const;
  void drop_steps(uint64_t offset, uint64_t bytes);
  void move_top_to_last_step();

  std::map<uint64_t, std::unique_ptr<Step>> steps_;  // By offset.
  std::map<uint64_t, uint64_t> buffers_;             // The sizes of user buffers, by offset.
  Multicasts multicasts_;  // Declared after the steps, so that it unbinds before they unmap.
  char* base_;
  uint64_t base_bits_ = 0;    // The OR of all PEs' base addresses, which limits alignment.
  mutable std::mutex mutex_;  // Excludes find() while the allocator changes.
  Allocator allocator_;
};

}  // namespace isomem::heap
