// The job as Python sees it: its heap, and which blocks of that are still in use.
#pragma once

#include <isomem/component/runtime.h>

#include <vector>

#include "gpu.hpp"
#include "in_flight.hpp"

namespace isomem::python {

// A block of the heap, or a peer's copy of a part of one. All views of it share this. Its
// destructor makes no collective call: the job sees later that the block has been dropped.
struct Memory {
  char* data;
  size_t bytes;
  uint64_t job;
  std::shared_ptr<Memory> block;  // For a peer's copy: keeps the block from being freed.
  bool is_lent = false;           // Another library has been given its address.
  std::shared_ptr<Remains> remains;
};

// The GIL protects it.
class Job {
 public:
  // Counts an init of the library, which it completes. It is collective.
  static void open();
  // Undoes that, and finalizes the library. It is collective.
  static void close();
  static Job* find();
  // Throws outside a job.
  static Job& get();

  uint64_t number() const { return number_; }
  const Gpu* gpu() const { return gpu_.get(); }
  bool heap_is_on_gpu() const { return view_.heap_memory == ISOMEM_MEMORY_DEVICE; }
  bool is_symmetric(const void* address) const;
  // Whether it is in a block from `allocate`, which outlives all calls that use it.
  bool is_in_block(char* address) const { return block_at(address) != nullptr; }
  InFlight& in_flight() { return in_flight_; }

  // Symmetric memory through which the team's collectives pass ordinary arrays.
  struct Staging {
    char* data;
    size_t bytes;
  };
  Staging staging_of(int team) const;

  // These two are collective. `collect` frees what all PEs have dropped, and returns its size.
  enum Contents : bool { kUninitialized, kZeroed };
  std::shared_ptr<Memory> allocate(size_t bytes, size_t alignment, Contents contents);
  size_t collect();

  // The memory at `data`, which is another address of the symmetric memory at `original`.
  std::shared_ptr<Memory> alias(char* data, size_t bytes, char* original) const;
  // Notes that the memory must stay mapped after finalize, for as long as it is in use.
  void lend(const std::shared_ptr<Memory>& memory);

 private:
  struct Block {
    size_t bytes;
    std::weak_ptr<Memory> memory;
  };

  Job();
  size_t staging_unit() const;
  const Block* block_at(char* address) const;
  std::vector<char*> dropped_everywhere() const;
  std::span<char> mapped_heaps() const;
  void finalize_and_keep_lent_memory();

  const uint64_t number_ = isomem_finished_jobs();
  const isomem_runtime_view& view_;
  std::unique_ptr<Gpu> gpu_;
  char* staging_ = nullptr;
  int inits_ = 0;
  std::map<char*, Block> blocks_;  // Its order is the same on all PEs.
  std::vector<std::weak_ptr<Memory>> lent_;
  InFlight in_flight_;
};

}  // namespace isomem::python
