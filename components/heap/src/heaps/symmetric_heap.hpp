// The root of the heap hierarchy:
//
//   SymmetricHeap
//     AllocatingHeap
//       StaticHeap    StaticDeviceHeap, StaticSystemHeap
//       DynamicHeap   DynamicDeviceHeap, DynamicSystemHeap
//     PoolHeap
#pragma once

#include <isomem/abi/heap.h>

#include <string>
#include <vector>

#include "mapping/step.hpp"

// The C interface's handle.
struct isomem_heap {};

namespace isomem::heap {

class AllocatingHeap;

// A range of offsets that exists on every PE. A backing supplies its memory, and an address space
// decides where that is mapped.
class SymmetricHeap : public isomem_heap {
 public:
  SymmetricHeap(const SymmetricHeap&) = delete;
  SymmetricHeap& operator=(const SymmetricHeap&) = delete;
  virtual ~SymmetricHeap() = default;

  virtual isomem_heap_layout layout() const;

  char* address(uint64_t offset, int32_t pe) const {
    const bool is_mapped = offset < span_ && parts_.space && parts_.domain->has(pe);
    return is_mapped ? parts_.space->address(pe, offset) : nullptr;
  }

  std::shared_ptr<const Mapping> reservation() const {
    return parts_.space ? parts_.space->reservation() : nullptr;
  }

  // Returns null for a pool. Every malloc calls this, and dynamic_cast would be too slow.
  virtual AllocatingHeap* as_allocating() { return nullptr; }

 protected:
  // Collective. It takes one allgather, unless some PE cannot reserve the first common address.
  // A pool with a sibling, or one for trying peers, takes none.
  SymmetricHeap(const isomem_heap_config& config, const char* kind, BackingFactory make_backing);

  const HeapParts& parts() const { return parts_; }
  uint64_t span() const { return span_; }
  char* base() const { return address(0, parts_.domain->me()); }
  // Each PE's base address, or zeros if the driver chooses the addresses.
  const std::vector<uint64_t>& bases() const { return bases_; }
  // True only if every PE's backing allows it.
  bool blocks_span_steps() const { return blocks_span_steps_; }

  void set_committed_bytes(uint64_t committed_bytes);
  void log(const std::string& message) const;

 private:
  struct PeRecord;

  void start_together(BackingFactory make_backing);
  void start_alone(BackingFactory make_backing);
  void prepare(BackingFactory make_backing);

  HeapParts parts_;
  uint64_t span_ = 0;
  std::vector<uint64_t> bases_;
  std::vector<MemoryLimits::Ids> neighbours_limits_;  // Of the PEs that share one with this PE.
  bool blocks_span_steps_ = true;
  std::string description_;
  uint64_t committed_bytes_ = 0;  // Stored with release order, and read by any thread.
};

// The size of a pool's steps.
uint64_t pool_step_bytes(const isomem_heap_config& config);

}  // namespace isomem::heap
