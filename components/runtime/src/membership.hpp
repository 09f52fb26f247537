// What PEs settle first: the job's secret, who shares a host, and that their settings agree.
#pragma once

#include "health/stops.hpp"
#include "loader/services.hpp"
#include "topology/host.hpp"

namespace isomem::runtime {

struct Place {
  HostIdentity host;
  int32_t pid;
};

struct Membership {
  // Collective. A wrong setting on one PE throws on all.
  Membership(const Services& services, const isomem_group& world);

  int32_t me() const { return job.world->rank; }
  int32_t count() const { return job.world->count; }
  bool is_local(int32_t pe) const { return nodes[pe] == nodes[me()]; }

  mutable PeerStops stops;
  isomem_job job;
  std::vector<Place> places;   // By world rank.
  std::vector<int32_t> nodes;  // By world rank: the lowest rank on that PE's host.
  int32_t node_rank = 0;
  int32_t node_size = 0;
};

}  // namespace isomem::runtime
