// Runs the schedule of a sync. It has one round, one channel, no root and no payload, so a kernel
// that only synchronises needs none of their code, registers or stack.
#pragma once

#include <isomem/core/collective/schedule/messages.hpp>

ISOMEM_BEGIN_CORE

ISOMEM_COLD void take_sync_step(OnStack<const ScheduleRun> stacked_run) {
  limit_registers();
  const ScheduleRun& run = stacked_run;
  ISOMEM_NO_UNROLL
  for (uint32_t at = rank_from_last(run.lanes); at < run.step->item_count; at += run.lanes.size) {
    if (run.step->kind == ISOMEM_STEP_SIGNAL || run.step->kind == ISOMEM_STEP_SEND) {
      set_flag(run, 0, run.items()[at], flag_value(run.round, run.tag));
      continue;
    }
    await_word(
        run, [&] { return run.items()[at].peer; },
        [&] { return awaited_flag(run, 0, run.items()[at]); });
    if (at + run.lanes.size >= run.step->item_count) acquire_polled();
  }
}

template <class Group>
ISOMEM_FN void run_sync(Group group, ScheduleRun& run) {
  run.lanes = lanes_of(group);
  run.round = run.team_counters().handshakes + 1;
  group.sync();
  ISOMEM_NO_UNROLL
  for (run.step = run.steps(); run.step != run.steps() + run.schedule->step_count; ++run.step) {
    take_sync_step(run);
    group.sync();
  }
}

ISOMEM_END_CORE
