// Which teams get a multicast address.
#pragma once

#include <isomem/abi/heap.h>
#include <isomem/component/team.h>

#include "topology/topology.hpp"

namespace isomem::runtime {

class Multicast {
 public:
  // The arguments outlive it, and it outlives the teams that it serves.
  Multicast(const isomem_services& services, const Topology& topology, isomem_heap* heap);

  // Enters its hooks, if any team of the job could have a multicast address.
  void serve(isomem_teams_config& config);

 private:
  int64_t open(const isomem_group& team) const;

  const isomem_services& services_;
  const Topology& topology_;
  isomem_heap* heap_;
  isomem_heap_layout layout_{.size = sizeof layout_};
};

}  // namespace isomem::runtime
