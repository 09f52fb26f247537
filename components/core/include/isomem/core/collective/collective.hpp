// Barriers and data collectives, as one group calls them. Each returns a status.
#pragma once

#include <isomem/core/collective/call_tracking.hpp>
#include <isomem/core/collective/direct.hpp>
#include <isomem/core/collective/instrumentation.hpp>
#include <isomem/core/collective/packed.hpp>
#include <isomem/core/collective/reducer.hpp>
#include <isomem/core/collective/scheduled.hpp>

ISOMEM_BEGIN_CORE

// Each call makes one short test for the usual case, and leaves the full ones to a cold function.
ISOMEM_FN bool is_plain(const isomem_state& state, const Team& team, uint32_t unusual_flags) {
  const bool is_mapped = !team.is_scheduled();
  return team.is_valid() & is_mapped & ((state.flags & unusual_flags) == 0);
}

// A sync that only a call of the same signature meets, in a valid team. The group has synchronised
// before this, and has again after it.
template <class Group>
ISOMEM_FN void meet_members(Call call, Group group, const Team& team, const Signature& signature) {
  [[maybe_unused]] const EndOnThrow guard(team);
  if (team.is_scheduled()) {
    return sync_scheduled(call, group, team,
                          begin_long_call(call, keeps_count(group), team, signature));
  }
  Entry entry = enter_call(call, keeps_count(group), team);
  const auto make_tag = [&] { return tag_in(team, signature); };
  handshake(call, group, team, make_tag, [&] {
    note_terms(team, entry, signature);
    count_on_gpu(team, entry);
  });
  require_alone(call, team, entry);
  end_call(group, team, entry);
}

// A barrier is a sync that `completes` earlier operations. The sync's own release does that for
// those to mapped peers.
template <class Group>
ISOMEM_FN int synchronize(Call call, Group group, Team team, bool completes,
                          uint32_t kind = ISOMEM_KIND_SYNC) {
  group.sync();
  if (!is_plain(call.state, team, kWatchedStates | (completes ? ISOMEM_STATE_PROXY : 0))) {
    if (!team.is_valid()) {
      return refuse(call, group.rank() == 0, {ISOMEM_CAUSE_BAD_TEAM, team.handle});
    }
    if (group.rank() == 0) {
      if (is_watched(call.state)) note_arrival(call, team.handle, 0, 0);
      if (completes && has_proxy(call)) submit(call, ordering_request(ISOMEM_REQUEST_QUIET));
    }
    group.sync();
    team = found_again(call, team);
  }
  meet_members(call, group, team, {kind});
  return ISOMEM_OK;
}

// One lane of the group `speaks` for it.
template <bool kReduces>
ISOMEM_FN int examine(const CollectiveCall& made, bool speaks) {
  if (speaks && is_watched(made.call.state) && find_team(made.call.state, made.team).is_valid()) {
    watch_collective<kReduces>(made);
  }
  const Diagnostic fault = find_fault(made.call.state, find_team(made.call.state, made.team),
                                      narrowed<kReduces>(made.c));
  if (!kReduces && speaks && only_root_sees(fault, made.c)) fail(made.call, fault);
  if (fault.cause != 0) return refuse(made.call, speaks, fault);
  if (speaks && made.c.bytes == 0) skip_call(find_team(made.call.state, made.team));
  return ISOMEM_OK;
}

ISOMEM_COLD int examine_move(OnStack<const CollectiveCall> own_made, bool speaks) {
  limit_registers();
  const CollectiveCall& made = own_made;
  return examine<false>(made, speaks);
}

// A reduction's arguments fit in registers, and so take none of the kernel's stack.
ISOMEM_COLD int examine_reduction(ColdCall call, int team, Kind kind, char* dest,
                                  const char* source, size_t bytes, bool speaks) {
  limit_registers();
  return examine<true>({call, team, collective(kind, dest, source, bytes)}, speaks);
}

template <class Group, class Reducer>
ISOMEM_FN int run_collective(Call call, Group group, Team team, const Collective& c,
                             const Reducer& reducer) {
  group.sync();
  if (!(ISOMEM_ON_GPU & is_plain(call.state, team, kWatchedStates) & is_plainly_valid(team, c))) {
    const bool speaks = group.rank() == 0;
    int status = ISOMEM_OK;
    if constexpr (Reducer::kReduces) {
      status = examine_reduction(call, team.handle, c.kind, c.dest, c.source, c.bytes, speaks);
    } else {
      const CollectiveCall made{call, team.handle, c};
      status = examine_move(made, speaks);
    }
    if (status != ISOMEM_OK) return status;
    group.sync();
    if (c.bytes == 0) return ISOMEM_OK;
    team = found_again(call, team);
  }
  [[maybe_unused]] const EndOnThrow guard(team);
  if (is_packed(team, c, Group::kPackedBytes, reducer.element_bytes())) {
    run_one_round(call, group, team, c, reducer);
    return ISOMEM_OK;
  }
  const uint32_t tag =
      begin_long_call(call, keeps_count(group), team, signature_of(call.state, fresh(c), reducer));
  team = find_team(call.state, opaque(team.handle));
  if (team.is_scheduled()) {
    run_scheduled(call, group, team, fresh(c), tag, reducer);
  } else {
    run_direct(call, group, team, fresh(c), tag, reducer);
    end_long_call(group, find_team(call.state, opaque(team.handle)));
  }
  return ISOMEM_OK;
}

ISOMEM_END_CORE
