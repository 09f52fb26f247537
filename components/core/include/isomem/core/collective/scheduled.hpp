// Collectives of a team that spans a network. The host has compiled each algorithm into a list of
// steps (abi/schedule.h), and this interprets the list. It is not inlined, and a kernel contains
// only the kinds of step that its collectives use.
#pragma once

#include <isomem/core/collective/call_tracking.hpp>
#include <isomem/core/collective/reducer.hpp>
#include <isomem/core/collective/scheduled_reduce.hpp>

ISOMEM_BEGIN_CORE

enum class Payload { kNone, kBlocks, kStridedBlocks };

// Begins the next round. A large collective moves a part of each block in each round, and this
// works out that part's addresses and how it is cut into slices.
ISOMEM_COLD void load_round(OnStack<ScheduleRun> stacked_run) {
  limit_registers();
  ScheduleRun& run = stacked_run;
  const isomem_schedules& schedules = *run.team->schedules;
  const uint32_t element = run.element_bytes;
  // A fetched element must fit in half of the staging area, with room to align it.
  const uint32_t room = smaller(run.schedule->round_bytes, schedules.area_bytes / 4);
  if (element > room) fail(run.call(), {ISOMEM_CAUSE_ELEMENT_TOO_LARGE, element, room});

  run.starts[ISOMEM_BUFFER_SOURCE] = copy_at(run.starts[ISOMEM_BUFFER_SOURCE],
                                             run.round_bytes * run.strides[ISOMEM_BUFFER_SOURCE]);
  run.starts[ISOMEM_BUFFER_DEST] =
      copy_at(run.starts[ISOMEM_BUFFER_DEST], run.round_bytes * run.strides[ISOMEM_BUFFER_DEST]);
  run.starts[ISOMEM_BUFFER_SCRATCH] =
      run.team->scratch + schedules.area_offset + run.round % 2 * schedules.area_bytes;
  run.round_bytes = smaller<size_t>(run.bytes_left, run.schedule->round_bytes / element * element);
  run.bytes_left -= run.round_bytes;

  run.slice_bytes = run.round_bytes;
  if (run.schedule->parts != 0) {
    const uint32_t grain = sizeof(Vector) * element;
    run.slice_bytes = ((run.round_bytes - 1) / grain / run.schedule->parts + 1) * grain;
    run.pitches[ISOMEM_BUFFER_SOURCE] = run.pitches[ISOMEM_BUFFER_DEST] = run.slice_bytes;
  }
  run.pitches[ISOMEM_BUFFER_SCRATCH] = run.slice_bytes;
  run.root_position =
      reinterpret_cast<const int32_t*>(offset_by(&schedules, schedules.positions_offset))[run.root];
}

ISOMEM_FN bool step_applies(const ScheduleRun& run) {
  const int past_first = run.root_position - run.step->root_first;
  return past_first + (past_first < 0 ? run.team->size : 0) < run.step->root_count;
}

template <Payload kPayload, class Group, class Reducer>
ISOMEM_FN void take_step(Group group, ScheduleRun& run, const Reducer& reducer) {
  const int kind = run.step->kind;
  if (kind <= ISOMEM_STEP_WAIT) {
    if (run.lanes.rank >= static_cast<uint32_t>(run.step->repeats)) return;
    kind == ISOMEM_STEP_WAIT ? await_signals(run) : send_words(run);
  } else if constexpr (kPayload != Payload::kNone) {
    if (kind <= ISOMEM_STEP_QUIET) {
      const uint8_t request =
          kind == ISOMEM_STEP_FLUSH ? ISOMEM_REQUEST_FLUSH : ISOMEM_REQUEST_QUIET;
      if (run.lanes.rank == 0) submit(run.call(), ordering_request(request));
    } else if (kind <= ISOMEM_STEP_GET) {
      move_pieces<kPayload == Payload::kStridedBlocks>(run);
    } else if constexpr (Reducer::kReduces) {
      reduce_pieces(group, run, reducer);
    }
  }
}

ISOMEM_FN uint64_t& rounds_of(const ScheduleRun& run) {
  return reinterpret_cast<isomem_team_counters*>(run.team->scratch)->handshakes;
}

// A flag's round number wraps after 2^23 rounds, and some members signal this one only rarely. So
// every 2^22 rounds each set of flags is cleared, after its round. No member writes to that set
// again until this member has begun the next round.
inline constexpr uint32_t kRoundsPerFlagClear = 1U << 22;

template <class Group>
ISOMEM_FN void clear_flags_if_due(Group group, const ScheduleRun& run) {
  if (run.round % kRoundsPerFlagClear > 1) return;
  ISOMEM_NO_UNROLL
  for (int member = run.lanes.rank; member < run.team->size; member += run.lanes.size) {
    store_relaxed(run.flag_from(member), uint64_t{0});
  }
  fence_seq_cst();
  group.sync();
}

template <Payload kPayload, class Group, class Reducer>
ISOMEM_COLD void run_steps(Group group, OnStack<ScheduleRun> stacked_run, const Reducer& reducer) {
  limit_registers();
  ScheduleRun& run = stacked_run;
  run.lanes = lanes_of(group);
  run.team = run.call().state.teams + run.handle;
  run.round = rounds_of(run);
  group.sync();
  do {
    ++run.round;
    if constexpr (kPayload != Payload::kNone) load_round(run);
    run.step = reinterpret_cast<const isomem_step*>(
        offset_by(run.team->schedules, run.schedule->steps_offset));
    ISOMEM_NO_UNROLL
    for (run.end = run.step + run.schedule->step_count; run.step != run.end; ++run.step) {
      if (kPayload != Payload::kNone && !step_applies(run)) continue;
      take_step<kPayload>(group, run, reducer);
      group.sync();
    }
    clear_flags_if_due(group, run);
  } while (kPayload != Payload::kNone && run.bytes_left != 0);
  if (run.lanes.rank == 0) rounds_of(run) = run.round;
  end_long_call(group, Team{*run.team, run.handle});
}

ISOMEM_FN void begin_schedule(ScheduleRun& run, Call call, const Team& team,
                              const isomem_schedule& schedule, uint32_t tag) {
  run.tag = tag;
  run.cold_call = call;
  run.handle = team.handle;
  run.schedule = &schedule;
}

template <class Group, class Reducer>
ISOMEM_FN void run_schedule(Call call, Group group, const Team& team,
                            const isomem_schedule& schedule, const Collective& c, uint32_t tag,
                            const Reducer& reducer) {
  const bool strided = !Reducer::kReduces && c.kind == Kind::kStridedAlltoall;
  ScheduleRun run;
  begin_schedule(run, call, team, schedule, tag);
  run.root = c.has_root() ? c.root : 0;
  run.element_bytes = strided ? c.strides.element_bytes : reducer.element_bytes();
  const auto set_buffer = [&](int buffer, const char* start, ptrdiff_t stride_bytes) {
    run.starts[buffer] = const_cast<char*>(start);
    run.strides[buffer] = strided ? stride_bytes >> ceiling_log2(run.element_bytes) : 1;
    run.pitches[buffer] = c.bytes * run.strides[buffer];
  };
  set_buffer(ISOMEM_BUFFER_SOURCE, c.source, c.strides.source);
  set_buffer(ISOMEM_BUFFER_DEST, c.dest, c.strides.dest);
  run.strides[ISOMEM_BUFFER_SCRATCH] = 1;
  run.bytes_left = c.bytes;
  run.round_bytes = 0;
  if constexpr (!Reducer::kReduces) {
    if (strided) return run_steps<Payload::kStridedBlocks>(group, run, reducer);
  }
  run_steps<Payload::kBlocks>(group, run, reducer);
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

// The group must have synchronised before either of these, and they synchronise it again. The
// arguments are valid, `c.bytes` is not zero, and a barrier has done its quiet. Both end the call
// that `tag` belongs to.

template <class Group>
ISOMEM_FN void sync_scheduled(Call call, Group group, const Team& team, uint32_t tag) {
  ScheduleRun run;
  begin_schedule(run, call, team, team.schedules->sync, tag);
  run_steps<Payload::kNone>(group, run, NoReducer{});
}

// Chooses between a collective's staged and direct schedules. All members choose alike, since they
// have the same inputs.
template <class Group, class Reducer>
ISOMEM_FN void run_scheduled(Call call, Group group, const Team& team, const Collective& c,
                             uint32_t tag, const Reducer& reducer) {
  const isomem_plan& plan = plan_of(team, c.kind);
  const bool staged = c.bytes <= plan.staged_bytes || c.kind == Kind::kStridedAlltoall ||
                      (c.kind == Kind::kAlltoall && c.dest == c.source);
  run_schedule(call, group, team, staged ? plan.staged : plan.direct, c, tag, reducer);
}

ISOMEM_END_CORE
