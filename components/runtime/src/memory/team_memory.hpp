// Implements isomem_team_memory for the CPU or the GPU: a scratch pool, a pool of network buffers,
// and memory for tables.
#pragma once

#include <isomem/component/team.h>

#include <optional>
#include <vector>

#include "memory/memory.hpp"
#include "memory/shared_heap.hpp"

namespace isomem::runtime {

// Completes the configuration of a scratch pool, which says where it lies, with its sizes.
isomem_heap_config sized_scratch(isomem_heap_config pool, int32_t space);

class TeamMemory {
 public:
  // Collective. `pool` is from sized_scratch. If the mapping trial has made that pool, it is
  // `tried`.
  TeamMemory(const isomem_heap_config& pool, uint64_t max_teams, Network network, int32_t space,
             Memory& memory, isomem_state& state, std::unique_ptr<SharedHeap> tried = nullptr);

  const isomem_team_memory* table() const { return &table_; }

 private:
  void commit_buffers(const isomem_group& group, uint64_t offset, uint64_t bytes);
  void write(void* to, const void* from, uint64_t bytes);

  Memory& memory_;
  Network network_;
  int32_t buffer_space_;
  uint64_t max_teams_;
  isomem_heap_config config_;
  std::unique_ptr<SharedHeap> pool_;
  std::vector<int32_t> own_domains_;  // Nobody maps a peer's network buffers.
  std::optional<SharedHeap> buffers_;
  int32_t buffer_memory_ = ISOMEM_MEMORY_HOST;
  isomem_team_memory table_;
};

}  // namespace isomem::runtime
