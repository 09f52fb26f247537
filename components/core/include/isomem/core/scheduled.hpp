// Collectives of a team that has a schedule.
#pragma once

#include <isomem/core/collective_args.hpp>
#include <isomem/core/reducer.hpp>

ISOMEM_BEGIN_CORE

// For both: the group has synchronised before, and has again after. The arguments are valid, and
// `c.bytes` is not zero. A barrier has done its quiet.

template <class Group>
ISOMEM_FN void sync_scheduled(Call call, Group, const Team& team) {
  fail(call, {ISOMEM_CAUSE_BAD_TEAM, team.handle});
}

template <class Group, class Reducer>
ISOMEM_FN void run_scheduled(Call call, Group, const Team& team, const Collective&,
                             const Reducer&) {
  fail(call, {ISOMEM_CAUSE_BAD_TEAM, team.handle});
}

ISOMEM_END_CORE
