// Collectives of a team that has a schedule: an interpreter for the steps of schedule.h. It is not
// inlined, and a kernel gets only the kinds of step that its collectives use.
#pragma once

#include <isomem/core/collective/call_tracking.hpp>
#include <isomem/core/collective/reducer.hpp>
#include <isomem/core/collective/scheduled_reduce.hpp>

ISOMEM_BEGIN_CORE

enum class Cargo { kNone, kBlocks, kStridedBlocks };

// Moves on to the next stretch of each block, and cuts it into slices.
ISOMEM_COLD void load_round(OnStack<Pass> own_pass) {
  limit_registers();
  Pass& pass = own_pass;
  const isomem_schedules& schedules = *pass.team->schedules;
  const uint32_t element = pass.element_bytes;
  // An element that is fetched must fit in half the area, with room to align it.
  const uint32_t room = smaller(pass.schedule->round_bytes, schedules.area_bytes / 4);
  if (element > room) fail(pass.call(), {ISOMEM_CAUSE_ELEMENT_TOO_LARGE, element, room});

  pass.starts[ISOMEM_BUFFER_SOURCE] =
      copy_at(pass.starts[ISOMEM_BUFFER_SOURCE], pass.carried * pass.strides[ISOMEM_BUFFER_SOURCE]);
  pass.starts[ISOMEM_BUFFER_DEST] =
      copy_at(pass.starts[ISOMEM_BUFFER_DEST], pass.carried * pass.strides[ISOMEM_BUFFER_DEST]);
  pass.starts[ISOMEM_BUFFER_SCRATCH] =
      pass.team->scratch + schedules.area_offset + pass.round % 2 * schedules.area_bytes;
  pass.carried = smaller<size_t>(pass.bytes_left, pass.schedule->round_bytes / element * element);
  pass.bytes_left -= pass.carried;

  pass.slice_bytes = pass.carried;
  if (pass.schedule->parts != 0) {
    const uint32_t grain = sizeof(Vector) * element;
    pass.slice_bytes = ((pass.carried - 1) / grain / pass.schedule->parts + 1) * grain;
    pass.pitches[ISOMEM_BUFFER_SOURCE] = pass.pitches[ISOMEM_BUFFER_DEST] = pass.slice_bytes;
  }
  pass.pitches[ISOMEM_BUFFER_SCRATCH] = pass.slice_bytes;
  pass.root_position = reinterpret_cast<const int32_t*>(
      displaced(&schedules, schedules.positions_offset))[pass.root];
}

ISOMEM_FN bool step_applies(const Pass& pass) {
  const int past_first = pass.root_position - pass.step->root_first;
  return past_first + (past_first < 0 ? pass.team->size : 0) < pass.step->root_count;
}

template <Cargo kCargo, class Group, class Reducer>
ISOMEM_FN void take_step(Group group, Pass& pass, const Reducer& reducer) {
  const int kind = pass.step->kind;
  if (kind <= ISOMEM_STEP_WAIT) {
    if (pass.lanes.rank >= static_cast<uint32_t>(pass.step->repeats)) return;
    kind == ISOMEM_STEP_WAIT ? await_signals(pass) : send_words(pass);
  } else if constexpr (kCargo != Cargo::kNone) {
    if (kind <= ISOMEM_STEP_QUIET) {
      const uint8_t request =
          kind == ISOMEM_STEP_FLUSH ? ISOMEM_REQUEST_FLUSH : ISOMEM_REQUEST_QUIET;
      if (pass.lanes.rank == 0) submit(pass.call(), ordering_request(request));
    } else if (kind <= ISOMEM_STEP_GET) {
      move_pieces<kCargo == Cargo::kStridedBlocks>(pass);
    } else if constexpr (Reducer::kReduces) {
      reduce_pieces(group, pass, reducer);
    }
  }
}

ISOMEM_FN uint64_t& rounds_of(const Pass& pass) {
  return reinterpret_cast<isomem_team_counters*>(pass.team->scratch)->handshakes;
}

// Flags repeat after 2^23 rounds, and some members seldom signal this one. So every 2^22 rounds
// each set is wiped, after its round: nobody writes it again until this member has begun the next.
inline constexpr uint32_t kRoundsPerFlagScrub = 1U << 22;

template <class Group>
ISOMEM_FN void scrub_flags_if_due(Group group, const Pass& pass) {
  if (pass.round % kRoundsPerFlagScrub > 1) return;
  ISOMEM_NO_UNROLL
  for (int member = pass.lanes.rank; member < pass.team->size; member += pass.lanes.size) {
    store_relaxed(pass.flag_from(member), uint64_t{0});
  }
  fence_total();
  group.sync();
}

template <Cargo kCargo, class Group, class Reducer>
ISOMEM_COLD void interpret(Group group, OnStack<Pass> own_pass, const Reducer& reducer) {
  limit_registers();
  Pass& pass = own_pass;
  pass.lanes = lanes_of(group);
  pass.team = pass.call().state.teams + pass.handle;
  pass.round = rounds_of(pass);
  group.sync();
  do {
    ++pass.round;
    if constexpr (kCargo != Cargo::kNone) load_round(pass);
    pass.step = reinterpret_cast<const isomem_step*>(
        displaced(pass.team->schedules, pass.schedule->steps_offset));
    ISOMEM_NO_UNROLL
    for (pass.end = pass.step + pass.schedule->step_count; pass.step != pass.end; ++pass.step) {
      if (kCargo != Cargo::kNone && !step_applies(pass)) continue;
      take_step<kCargo>(group, pass, reducer);
      group.sync();
    }
    scrub_flags_if_due(group, pass);
  } while (kCargo != Cargo::kNone && pass.bytes_left != 0);
  if (pass.lanes.rank == 0) rounds_of(pass) = pass.round;
  end_long_call(group, Team{*pass.team, pass.handle});
}

ISOMEM_FN void begin_pass(Pass& pass, Call call, const Team& team, const isomem_schedule& schedule,
                          uint32_t tag) {
  pass.tag = tag;
  pass.cold_call = call;
  pass.handle = team.handle;
  pass.schedule = &schedule;
}

template <class Group, class Reducer>
ISOMEM_FN void run_schedule(Call call, Group group, const Team& team,
                            const isomem_schedule& schedule, const Collective& c, uint32_t tag,
                            const Reducer& reducer) {
  const bool strided = !Reducer::kReduces && c.kind == Kind::kStridedAlltoall;
  Pass pass;
  begin_pass(pass, call, team, schedule, tag);
  pass.root = c.has_root() ? c.root : 0;
  pass.element_bytes = strided ? c.strides.element_bytes : reducer.element_bytes();
  const auto set_buffer = [&](int buffer, const char* start, ptrdiff_t stride_bytes) {
    pass.starts[buffer] = const_cast<char*>(start);
    pass.strides[buffer] = strided ? stride_bytes >> ceiling_log2(pass.element_bytes) : 1;
    pass.pitches[buffer] = c.bytes * pass.strides[buffer];
  };
  set_buffer(ISOMEM_BUFFER_SOURCE, c.source, c.strides.source);
  set_buffer(ISOMEM_BUFFER_DEST, c.dest, c.strides.dest);
  pass.strides[ISOMEM_BUFFER_SCRATCH] = 1;
  pass.bytes_left = c.bytes;
  pass.carried = 0;
  if constexpr (!Reducer::kReduces) {
    if (strided) return interpret<Cargo::kStridedBlocks>(group, pass, reducer);
  }
  interpret<Cargo::kBlocks>(group, pass, reducer);
}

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

// For both: the group has synchronised before, and has again after. The arguments are valid, and
// `c.bytes` is not zero. A barrier has done its quiet. They end the call that `tag` is of.

template <class Group>
ISOMEM_FN void sync_scheduled(Call call, Group group, const Team& team, uint32_t tag) {
  Pass pass;
  begin_pass(pass, call, team, team.schedules->sync, tag);
  interpret<Cargo::kNone>(group, pass, NoReducer{});
}

// The one place where a schedule is chosen. Its inputs are equal on all members.
template <class Group, class Reducer>
ISOMEM_FN void run_scheduled(Call call, Group group, const Team& team, const Collective& c,
                             uint32_t tag, const Reducer& reducer) {
  const isomem_plan& plan = plan_of(team, c.kind);
  const bool staged = c.bytes <= plan.staged_bytes || c.kind == Kind::kStridedAlltoall ||
                      (c.kind == Kind::kAlltoall && c.dest == c.source);
  run_schedule(call, group, team, staged ? plan.staged : plan.direct, c, tag, reducer);
}

ISOMEM_END_CORE
