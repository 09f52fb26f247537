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

// A range of offsets that every PE has, with a backing and an address space to realise it.
class SymmetricHeap : public isomem_heap {
 public:
  SymmetricHeap(const SymmetricHeap&) = delete;
  SymmetricHeap& operator=(const SymmetricHeap&) = delete;
  virtual ~SymmetricHeap() = default;

  virtual isomem_heap_layout layout() const;

  char* address(uint64_t offset, int32_t pe) const {
    return offset < span_ && parts_.domain->has(pe) ? parts_.space->address(pe, offset) : nullptr;
  }

  // Null for a pool. It is on the path of every malloc, where dynamic_cast is too slow.
  virtual AllocatingHeap* as_allocating() { return nullptr; }

  void log(const std::string& message) const;

 protected:
  // Collective: one round, unless some PE cannot have the first common address.
  SymmetricHeap(const isomem_heap_config& config, const char* kind, BackingFactory make_backing);

  const HeapParts& parts() const { return parts_; }
  uint64_t span() const { return span_; }
  char* base() const { return address(0, parts_.domain->me()); }
  // Each PE's own address; zeros if the backing picks it.
  const std::vector<uint64_t>& bases() const { return bases_; }
  // True only if it is for every PE's backing.
  bool steps_join() const { return steps_join_; }

  void publish(uint64_t committed_bytes);

 private:
  struct Hello;

  Hello prepare(BackingFactory make_backing);

  HeapParts parts_;
  uint64_t span_ = 0;
  std::vector<uint64_t> bases_;
  bool steps_join_ = true;
  std::string description_;
  uint64_t committed_bytes_ = 0;  // Released by the thread that grows the heap; anyone reads it.
};

// The size of a pool's steps.
uint64_t pool_step_bytes(const isomem_heap_config& config);

}  // namespace isomem::heap
