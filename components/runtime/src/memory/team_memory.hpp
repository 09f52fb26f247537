// Implements isomem_team_memory for the CPU or the GPU: a scratch pool, and memory for tables.
#pragma once

#include <isomem/component/team.h>

#include "memory/memory.hpp"
#include "memory/shared_heap.hpp"

namespace isomem::runtime {

class TeamMemory {
 public:
  // Collective. `pool` says where the scratch lies; its size is chosen here.
  TeamMemory(isomem_heap_config pool, uint64_t max_teams, Network network, int32_t space,
             Memory& memory, isomem_state& state);

  const isomem_team_memory* table() const { return &table_; }

 private:
  void write(void* to, const void* from, uint64_t bytes);

  Memory& memory_;
  isomem_proxy* proxy_;
  isomem_heap_config config_;
  SharedHeap pool_;
  isomem_team_memory table_;
};

}  // namespace isomem::runtime
