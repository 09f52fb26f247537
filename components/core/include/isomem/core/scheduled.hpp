// Collectives of a team that has a schedule: an interpreter for the steps of schedule.h. None of it
// is inlined, so a kernel that only ever meets mapped teams pays next to nothing for it.
#pragma once

#include <isomem/core/direct.hpp>
#include <isomem/core/reducer.hpp>
#include <isomem/core/scheduled_reduce.hpp>

ISOMEM_BEGIN_CORE

ISOMEM_FN const isomem_plan& plan_of(const Team& team, Kind kind) {
  // clang-format off
  const int plan = kind == Kind::kBroadcast     ? ISOMEM_PLAN_BROADCAST
                 : kind == Kind::kReduce        ? ISOMEM_PLAN_REDUCE
                 : kind == Kind::kReduceScatter ? ISOMEM_PLAN_REDUCESCATTER
                 : kind == Kind::kFcollect      ? ISOMEM_PLAN_FCOLLECT
                 : kind == Kind::kGather        ? ISOMEM_PLAN_GATHER
                 : kind == Kind::kScatter       ? ISOMEM_PLAN_SCATTER
                                                : ISOMEM_PLAN_ALLTOALL;
  // clang-format on
  return team.schedules->plans[plan];
}

// The one place where a schedule is chosen. Its inputs are equal on all members.
ISOMEM_FN bool is_staged(const isomem_plan& plan, const Collective& c) {
  return c.bytes <= plan.staged_bytes || c.kind == Kind::kStridedAlltoall ||
         (c.kind == Kind::kAlltoall && c.dest == c.source);
}

ISOMEM_FN int64_t* root_note(const Team& team) {
  return reinterpret_cast<int64_t*>(team.scratch + sizeof(isomem_team_counters));
}

// Sets `pass` up for the round that starts `done` bytes into each block, and returns how many
// bytes of each block the round carries.
ISOMEM_COLD size_t prepare_pass(Call call, const Team& team, const isomem_schedule& schedule,
                                const Collective& c, uint32_t element_bytes, size_t done,
                                Pass& pass) {
  const isomem_schedules& schedules = *team.schedules;
  const bool strided = c.kind == Kind::kStridedAlltoall;
  const uint32_t unit = strided ? c.strides.element_bytes : element_bytes;
  // A fetched element must fit in half the area.
  const uint32_t room = schedule.round_bytes != 0 ? schedule.round_bytes : schedules.area_bytes / 4;
  if (unit > room) fail(call, {ISOMEM_CAUSE_ELEMENT_TOO_LARGE, unit, room});
  size_t carried = c.bytes - done;
  if (schedule.round_bytes != 0) carried = smaller<size_t>(carried, room / unit * unit);

  pass.members = team.members;
  pass.flags = reinterpret_cast<uint64_t*>(root_note(team) + 1);
  pass.round = team.counters().handshakes + 1;
  pass.handle = team.handle;
  pass.rank = team.rank;
  pass.root = c.has_root() ? c.root : 0;
  pass.area_bytes = schedules.area_bytes;
  pass.slice_bytes = carried;
  pass.limit = ~size_t{0};
  pass.strides = strided ? c.strides : Strides{};
  size_t block_bytes = c.bytes;
  if (schedule.parts != 0) {
    const size_t grain = sizeof(Vector) * unit;
    pass.slice_bytes = block_bytes = ((c.bytes - 1) / (grain * schedule.parts) + 1) * grain;
    pass.limit = c.bytes;
  }
  // Strides are whole elements.
  const size_t source_spread = strided ? c.strides.source >> ceiling_log2(unit) : 1;
  const size_t dest_spread = strided ? c.strides.dest >> ceiling_log2(unit) : 1;
  pass.starts[ISOMEM_BUFFER_SOURCE] = copy_at(c.source, done * source_spread);
  pass.pitches[ISOMEM_BUFFER_SOURCE] = block_bytes * source_spread;
  pass.starts[ISOMEM_BUFFER_DEST] = copy_at(c.dest, done * dest_spread);
  pass.pitches[ISOMEM_BUFFER_DEST] = block_bytes * dest_spread;
  pass.starts[ISOMEM_BUFFER_SCRATCH] =
      team.scratch + schedules.area_offset + pass.round % 2 * schedules.area_bytes;
  pass.pitches[ISOMEM_BUFFER_SCRATCH] = pass.slice_bytes;
  return carried;
}

// Runs as many rounds of `schedule` as the collective needs, and at least one.
template <class Group, class Reducer>
ISOMEM_COLD void run_schedule(Call call, Group group, const Team& team,
                              const isomem_schedule& schedule, const Collective& c,
                              const Reducer& reducer) {
  const auto* const steps =
      reinterpret_cast<const isomem_step*>(displaced(team.schedules, schedule.steps_offset));
  const auto* const positions =
      reinterpret_cast<const int32_t*>(displaced(team.schedules, team.schedules->positions_offset));
  const int root_position = c.has_root() ? positions[c.root] : 0;
  Pass pass;
  size_t done = 0;
  do {
    done += prepare_pass(call, team, schedule, c, reducer.element_bytes(), done, pass);
    group.sync();
    if (group.rank() == 0) team.counters().handshakes = pass.round;
    ISOMEM_NO_UNROLL
    for (const isomem_step* step = steps; step != steps + schedule.step_count; ++step) {
      const int past_first = root_position - step->root_first;
      if (past_first + (past_first < 0 ? team.size : 0) >= step->root_count) continue;
      if (step->kind < ISOMEM_STEP_REDUCE) {
        take_step(call, lanes_of(group), pass, *step);
        group.sync();
      } else if constexpr (Reducer::kReduces) {
        reduce_step(call, group, pass, *step, reducer);
      }
    }
    group.sync();
  } while (done < c.bytes);
}

// The root of a gather or scatter tells the members where its buffer is. Returns their copy of it.
template <class Group>
ISOMEM_FN char* learn_root_buffer(Call call, Group group, const Team& team, const Collective& c) {
  int64_t* const note = root_note(team);
  if (group.rank() == 0 && team.rank == c.root) {
    *note = (c.only_root_sends() ? c.source : c.dest) - call.state.heap_base;
  }
  char* const word = reinterpret_cast<char*>(note);
  run_schedule(call, group, team, team.schedules->plans[ISOMEM_PLAN_BROADCAST].staged,
               {Kind::kBroadcast, c.root, word, word, sizeof *note, {}}, NoReducer{});
  return call.state.heap_base + *note;
}

template <class Group>
ISOMEM_COLD void move_by_schedule(Call call, Group group, int handle, Collective given) {
  const Team team = find_team(call.state, handle);
  const isomem_plan& plan = plan_of(team, given.kind);
  if (is_staged(plan, given))
    return run_schedule(call, group, team, plan.staged, given, NoReducer{});

  const LocalCopy before = copy_before(call.state, team, given);
  const LocalCopy after = copy_after(team, given);
  Collective c = between(before, given, after);
  copy(lanes_of(group), before.to, before.from, before.bytes);
  if (c.kind == Kind::kGather || c.kind == Kind::kScatter) {
    char* const buffer = learn_root_buffer(call, group, team, c);
    c.dest = c.kind == Kind::kGather ? buffer : c.dest;
    c.source = c.kind == Kind::kScatter ? buffer : c.source;
  }
  run_schedule(call, group, team, plan.direct, c, NoReducer{});
  copy(lanes_of(group), after.to, after.from, after.bytes);
  group.sync();
}

template <class Group, class Reducer>
ISOMEM_COLD void reduce_by_schedule(Call call, Group group, int handle, Collective c,
                                    Reducer reducer) {
  const Team team = find_team(call.state, handle);
  const isomem_plan& plan = plan_of(team, c.kind);
  run_schedule(call, group, team, is_staged(plan, c) ? plan.staged : plan.direct, c, reducer);
}

template <class Group>
ISOMEM_COLD void sync_by_schedule(Call call, Group group, int handle) {
  const Team team = find_team(call.state, handle);
  run_schedule(call, group, team, team.schedules->sync,
               {Kind::kFcollect, 0, nullptr, nullptr, 0, {}}, NoReducer{});
}

// For both: the group has synchronised before, and has again after. The arguments are valid, and
// `c.bytes` is not zero. A barrier has done its quiet. Only values cross into the functions above,
// so the caller's team and arguments can stay in registers.

template <class Group>
ISOMEM_FN void sync_scheduled(Call call, Group group, const Team& team) {
  sync_by_schedule(call, group, team.handle);
}

template <class Group, class Reducer>
ISOMEM_FN void run_scheduled(Call call, Group group, const Team& team, const Collective& c,
                             const Reducer& reducer) {
  if constexpr (Reducer::kReduces) {
    reduce_by_schedule(call, group, team.handle, c, reducer);
  } else {
    move_by_schedule(call, group, team.handle, c);
  }
}

ISOMEM_END_CORE
