#include "host_collectives.hpp"

#include <isomem/component/sanitizer.h>

#include <isomem/core/collective/collective.hpp>
#include <isomem/core/collective/schedule/host.hpp>

namespace isomem::team {
namespace {

// Errors and stall reports name the API call on whose behalf the exchange runs.
const char* name_of_call(const isomem_state& state) {
  const char* const* last = state.host->last_call;
  return last != nullptr ? core::load_relaxed(last) : "a collective call";
}

void collect(const isomem_state& state, int32_t handle, const core::Collective& c) {
  const core::Call call{state, name_of_call(state)};
  const core::Team team = core::find_team(state, handle);
  // Only the record's size is compared here. Callers compare the contents, and give better errors.
  const core::Signature signature{ISOMEM_KIND_SETUP, c.bytes};
  if (core::is_sanitized(state)) core::announce_arrival(call, handle);
  if (c.bytes == 0) return core::sync_members(call, core::Thread{}, team, signature);

  const core::EndOnThrow guard(team);
  const uint32_t tag = core::begin_long_call(call, true, team, signature);
  if (team.is_scheduled()) {
    core::collect_private(call, team, c, tag);
  } else {
    core::run_packed(call, team, c, tag);
    core::end_long_call(core::Thread{}, team);
  }
}

}  // namespace

void host_allgather(const isomem_state& state, int32_t handle, const void* mine, void* all,
                    size_t bytes) {
  collect(state, handle, core::collective(core::Kind::kFcollect, all, mine, bytes));
}

void host_gather(const isomem_state& state, int32_t handle, const void* mine, void* all,
                 size_t bytes) {
  collect(state, handle, core::collective(core::Kind::kGather, all, mine, bytes));
}

void announce_new_team(const isomem_state& state, int32_t handle) {
  if (!core::is_sanitized(state)) return;
  core::submit({state, name_of_call(state)},
               {.kind = ISOMEM_REQUEST_NEW_TEAM, .symmetric = static_cast<uint64_t>(handle)});
}

// Two barriers are needed. The first may read peers' scratch to report a mismatch. The second reads
// none, and each member waits in it for every write to its own scratch.
void quiesce(const isomem_state& state, int32_t handle) {
  for (const uint32_t kind : {ISOMEM_KIND_DESTROY, ISOMEM_KIND_LEAVE}) {
    core::synchronize({state, "nvshmem_team_destroy"}, core::Thread{},
                      core::find_team(state, handle), true, kind);
  }
}

}  // namespace isomem::team
