// The library's own collectives on a team, run by the CPU on private memory.
#pragma once

#include <isomem/abi/state.h>

namespace isomem::team {

// Also acts as a sync, even if `bytes` is zero.
void host_allgather(const isomem_state& state, int32_t handle, const void* mine, void* all,
                    size_t bytes);
// The same, but only member 0 receives anything.
void host_gather(const isomem_state& state, int32_t handle, const void* mine, void* all,
                 size_t bytes);

// Tells the sanitizer, if it is on, that the handle belongs to a new team.
void announce_new_team(const isomem_state& state, int32_t handle);

// Once this returns, no member reads or writes this PE's scratch for the team.
void quiesce(const isomem_state& state, int32_t handle);

}  // namespace isomem::team
