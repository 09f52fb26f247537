// Gives an NVLink multicast (NVLS) address to each team that can have one.
#pragma once

#include <isomem/component/team.h>

#include "memory/shared_heap.hpp"
#include "topology/topology.hpp"

namespace isomem::runtime {

class Multicast {
 public:
  // The arguments must outlive this object, and it must outlive the teams.
  Multicast(const isomem_services& services, const Topology& topology, const SharedHeap& heap)
      : services_(services), topology_(topology), heap_(heap.get()), base_(heap.layout().base) {}

  // Sets the multicast hooks in `config`, if any team of the job could use them.
  void install_hooks(isomem_teams_config& config);

 private:
  int64_t open(const isomem_group& team) const;

  const isomem_services& services_;
  const Topology& topology_;
  isomem_heap* heap_;
  char* base_;
};

}  // namespace isomem::runtime
