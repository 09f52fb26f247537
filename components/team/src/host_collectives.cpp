#include "host_collectives.hpp"

#include <isomem/core/collective.hpp>

namespace isomem::team {

void host_allgather(const isomem_state& state, int32_t handle, const void* mine, void* all,
                    size_t bytes) {
  const core::Call call{state, "a collective call"};
  const core::Team team = core::find_team(state, handle);
  const core::Collective fcollect{core::Kind::kFcollect, 0, static_cast<char*>(all),
                                  static_cast<const char*>(mine), bytes};
  if (bytes == 0) {
    core::synchronize(call, core::Thread{}, team, false);
  } else if (team.is_scheduled()) {
    core::run_schedule(call, core::Thread{}, team, core::plan_of(team, fcollect.kind).staged,
                       fcollect, core::NoReducer{});
  } else {
    core::run_packed(call, core::Thread{}, team, fcollect, core::NoReducer{});
  }
}

// A barrier reads no peer's scratch, and every member waits for all that it writes to its own.
void drain(const isomem_state& state, int32_t handle) {
  core::synchronize({state, "nvshmem_team_destroy"}, core::Thread{}, core::find_team(state, handle),
                    true);
}

}  // namespace isomem::team
