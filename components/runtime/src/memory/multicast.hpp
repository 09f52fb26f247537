// Gives an NVLink multicast (NVLS) address to each team that can have one.
#pragma once

#include <isomem/abi/heap.h>
#include <isomem/component/team.h>

#include "topology/topology.hpp"

namespace isomem::runtime {

class Multicast {
 public:
  // The arguments must outlive this object, and it must outlive the teams.
  Multicast(const isomem_services& services, const Topology& topology, isomem_heap* heap);

  // Sets the multicast hooks in `config`, if any team of the job could use them.
  void install_hooks(isomem_teams_config& config);

 private:
  int64_t open(const isomem_group& team) const;

  const isomem_services& services_;
  const Topology& topology_;
  isomem_heap* heap_;
  isomem_heap_layout layout_{.size = sizeof layout_};
};

}  // namespace isomem::runtime
