// Barriers and data collectives, as one group calls them. Each returns a status.
#pragma once

#include <isomem/core/agreement.hpp>
#include <isomem/core/direct.hpp>
#include <isomem/core/packed.hpp>
#include <isomem/core/reducer.hpp>
#include <isomem/core/scheduled.hpp>

ISOMEM_BEGIN_CORE

// A barrier is a sync that `completes` earlier operations. The sync's own release does that for
// those to mapped peers.
template <class Group>
ISOMEM_FN int synchronize(Call call, Group group, Team team, bool completes) {
  if (!team.is_valid()) {
    return refuse(call, group.rank() == 0, {ISOMEM_CAUSE_BAD_TEAM, team.handle});
  }
  if (checks_agreement(call, team)) {
    if (group.rank() == 0) require_agreement({call, team.handle});
    team = found_again(call, team);
  }
  group.sync();
  if (completes && has_proxy(call)) {
    if (group.rank() == 0) submit(call, ordering_request(ISOMEM_REQUEST_QUIET));
    group.sync();
  }
  if (team.is_scheduled()) {
    sync_scheduled(call, group, team);
  } else {
    handshake(call, group, team);
  }
  return ISOMEM_OK;
}

template <class Group, class Reducer>
ISOMEM_FN int run_collective(Call call, Group group, Team team, const Collective& c,
                             const Reducer& reducer) {
  if (checks_agreement(call, team)) {
    if (group.rank() == 0) check_collective({call, team.handle, c});
    team = found_again(call, team);
  }
  const Finding fault = find_fault(call.state, team, c);
  if (fault.cause != 0) return refuse(call, group.rank() == 0, fault);
  group.sync();
  if (c.bytes == 0) return ISOMEM_OK;
  switch (choose_algorithm(team, c, Group::kPackedBytes, reducer.element_bytes())) {
    case ISOMEM_ALGORITHM_PACKED: run_one_round(call, group, team, c, reducer); break;
    case ISOMEM_ALGORITHM_DIRECT: run_direct(call, group, team, c, reducer); break;
    default: run_scheduled(call, group, team, c, reducer);
  }
  return ISOMEM_OK;
}

ISOMEM_END_CORE
