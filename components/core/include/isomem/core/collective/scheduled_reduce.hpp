// The steps of a schedule that reduce.
#pragma once

#include <isomem/core/collective/scheduled_steps.hpp>

ISOMEM_BEGIN_CORE

// The arguments of one call of the reducer's fold, and the progress of its step.
struct Fold {
  uint32_t piece;
  int count;
  uint32_t unlike;  // The low bits in which an input's address may differ from the first's.
  uint32_t first;   // The low bits of the first input's address.
  char* to;
  size_t bytes;
  const isomem_step* last_step;  // The last of the steps that this fold covers.

  // The list of inputs can be as long as the team, so it is kept in scratch and not on the stack.
  ISOMEM_FN void add(const ScheduleRun& run, const char* input) {
    const auto bits = static_cast<uint32_t>(address_of(input));
    if (count == 0) first = bits;
    unlike |= bits ^ first;
    if (run.lanes.rank == 0) run.inputs()[count] = input;
    ++count;
  }
};

struct FoldInputs {
  const Fold& fold;
  const char* const* list;
  int count;

  ISOMEM_FN const char* operator[](int index) const { return list[index]; }
  ISOMEM_FN uint64_t differing_bits(uint64_t) const { return fold.unlike; }
};

struct FoldOutput {
  static constexpr int count = 1;
  const Fold& fold;

  ISOMEM_FN char* operator[](int) const { return fold.to; }
  ISOMEM_FN uint64_t differing_bits(uint64_t address) const {
    return address_of(fold.to) ^ address;
  }
};

// Whether `next` only combines more mapped peers' data into the result of `step`, so that one fold
// can do both.
ISOMEM_FN bool continues(const ScheduleRun& run, const isomem_step& step, const isomem_step& next) {
  return next.kind == ISOMEM_STEP_COMBINE && next.to == step.to &&
         next.to_buffer == step.to_buffer && next.from_buffer == step.from_buffer &&
         next.slices == step.slices && next.root_first == step.root_first &&
         next.root_count == step.root_count &&
         run.offset_of(next.peer, next.from_buffer) != ISOMEM_UNMAPPED;
}

// Lists every mapped peer's copy of the next piece as inputs of one fold, so that a 16-bit sum is
// rounded only once.
ISOMEM_FN bool fold_mapped(const ScheduleRun& run, Fold& fold) {
  const isomem_step* step = run.step;
  const uint32_t slice = fold.piece++ * run.slices_per_piece();
  if (slice >= static_cast<uint32_t>(step->slices)) return false;
  fold.to = run.slice(step->to_buffer, step->to + slice);
  fold.bytes = run.piece_bytes(step->from + slice);
  if (step->kind == ISOMEM_STEP_COMBINE) fold.add(run, fold.to);
  ISOMEM_NO_UNROLL
  do {
    fold.last_step = step;
    ISOMEM_NO_UNROLL
    for (int repeat = 0; repeat < step->repeats; ++repeat) {
      fold.add(run, run.slice(step->from_buffer, step->from + repeat * step->from_step + slice) +
                        run.offset_of(step->peer + repeat * step->peer_step, step->from_buffer));
    }
    ++step;
  } while (step != run.end && continues(run, step[-1], *step));
  return true;
}

// Fetches an unmapped peer's data with double buffering, in the two halves of the round's staging
// area. One piece is reduced while the next is in flight.
ISOMEM_FN bool fold_fetched(const ScheduleRun& run, Fold& fold) {
  if (fold.piece != 0 && run.lanes.rank == 0) quiet(run.call());

  // A staged piece gets the same alignment as its destination, so that the reducer can use 16-byte
  // accesses.
  constexpr uint32_t kAlignment = 64;
  const isomem_step& step = *run.step;
  const uint32_t half = run.team->schedules->area_bytes / 2;
  const uint32_t max_bytes = (half - kAlignment) / run.element_bytes * run.element_bytes;
  const auto bytes = static_cast<uint32_t>(run.piece_bytes(step.from));
  const uint32_t piece = fold.piece++;
  const uint32_t coming = smaller(piece * max_bytes, bytes);
  const uint32_t arrived = piece == 0 ? 0 : (piece - 1) * max_bytes;
  if (arrived >= bytes) return false;

  char* const to = run.slice(step.to_buffer, step.to);
  const auto staging = [&](uint32_t index, uint32_t start) {
    return run.starts[ISOMEM_BUFFER_SCRATCH] + index % 2 * half +
           address_of(to + start) % kAlignment;
  };
  fold.to = to + arrived;
  fold.bytes = coming - arrived;
  fold.add(run, fold.to);
  fold.add(run, staging(piece - 1, arrived));
  if (run.lanes.rank == 0 && coming < bytes) {
    submit(run.call(),
           transfer_request(ISOMEM_REQUEST_GET, kNonBlocking, run.team->members[step.peer].pe,
                            run.slice(step.from_buffer, step.from) + coming, staging(piece, coming),
                            smaller(max_bytes, bytes - coming)));
  }
  return true;
}

// Describes the step's next fold, or returns false if there is none.
ISOMEM_COLD bool prepare_fold(OnStack<const ScheduleRun> stacked_run, OnStack<Fold> stacked_fold) {
  limit_registers();
  const ScheduleRun& run = stacked_run;
  Fold& fold = stacked_fold;
  fold.count = 0;
  fold.unlike = 0;
  const bool mapped = run.offset_of(run.step->peer, run.step->from_buffer) != ISOMEM_UNMAPPED;
  return mapped ? fold_mapped(run, fold) : fold_fetched(run, fold);
}

template <class Group, class Reducer>
ISOMEM_FN void reduce_pieces(Group group, ScheduleRun& run, const Reducer& reducer) {
  Fold fold;
  fold.piece = 0;
  fold.last_step = run.step;
  ISOMEM_NO_UNROLL
  while (prepare_fold(run, fold)) {
    group.sync();
    reducer.fold(run.lanes, FoldInputs{fold, run.inputs(), fold.count}, FoldOutput{fold},
                 fold.bytes);
    group.sync();
  }
  run.step = fold.last_step;
}

ISOMEM_END_CORE
