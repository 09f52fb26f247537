// The steps of a schedule that reduce.
#pragma once

#include <isomem/core/collective/scheduled_steps.hpp>

ISOMEM_BEGIN_CORE

// One call of the reducer, and how far its step has come.
struct Fold {
  uint32_t piece;
  int count;
  uint32_t unlike;  // The low bits in which an input's address may differ from the first's.
  uint32_t first;   // Those of the first.
  char* to;
  size_t bytes;
  const isomem_step* last_step;  // Of those that it takes in.

  // A list of any length does not fit the stack, so the group keeps one in scratch.
  ISOMEM_FN void add(const Pass& pass, const char* input) {
    const auto bits = static_cast<uint32_t>(address_of(input));
    if (count == 0) first = bits;
    unlike |= bits ^ first;
    if (pass.lanes.rank == 0) pass.inputs()[count] = input;
    ++count;
  }
};

struct FoldInputs {
  const Fold& fold;
  const char* const* list;
  int count;

  ISOMEM_FN const char* operator[](int index) const { return list[index]; }
  ISOMEM_FN uint64_t bits_unlike(uint64_t) const { return fold.unlike; }
};

struct FoldOutput {
  static constexpr int count = 1;
  const Fold& fold;

  ISOMEM_FN char* operator[](int) const { return fold.to; }
  ISOMEM_FN uint64_t bits_unlike(uint64_t address) const { return address_of(fold.to) ^ address; }
};

// Whether `next` only adds more mapped peers' data to what `step` has reduced.
ISOMEM_FN bool continues(const Pass& pass, const isomem_step& step, const isomem_step& next) {
  return next.kind == ISOMEM_STEP_COMBINE && next.to == step.to &&
         next.to_buffer == step.to_buffer && next.from_buffer == step.from_buffer &&
         next.slices == step.slices && next.root_first == step.root_first &&
         next.root_count == step.root_count &&
         pass.offset_of(next.peer, next.from_buffer) != ISOMEM_UNMAPPED;
}

// Takes all the mapped peers' copies of the next piece, so that it is rounded once.
ISOMEM_FN bool fold_mapped(const Pass& pass, Fold& fold) {
  const isomem_step* step = pass.step;
  const uint32_t slice = fold.piece++ * pass.slices_a_piece();
  if (slice >= static_cast<uint32_t>(step->slices)) return false;
  fold.to = pass.slice(step->to_buffer, step->to + slice);
  fold.bytes = pass.piece_bytes(step->from + slice);
  if (step->kind == ISOMEM_STEP_COMBINE) fold.add(pass, fold.to);
  ISOMEM_NO_UNROLL
  do {
    fold.last_step = step;
    ISOMEM_NO_UNROLL
    for (int repeat = 0; repeat < step->repeats; ++repeat) {
      fold.add(pass, pass.slice(step->from_buffer, step->from + repeat * step->from_step + slice) +
                         pass.offset_of(step->peer + repeat * step->peer_step, step->from_buffer));
    }
    ++step;
  } while (step != pass.end && continues(pass, step[-1], *step));
  return true;
}

// An unmapped peer's data comes through the halves of the round's area: while one piece is on its
// way, the one before it is reduced.
ISOMEM_FN bool fold_fetched(const Pass& pass, Fold& fold) {
  if (fold.piece != 0 && pass.lanes.rank == 0) quiet(pass.call());

  // A piece is aligned as its place in `to` is, so that the reducer can use wide accesses.
  constexpr uint32_t kAlignment = 64;
  const isomem_step& step = *pass.step;
  const uint32_t half = pass.team->schedules->area_bytes / 2;
  const uint32_t most = (half - kAlignment) / pass.element_bytes * pass.element_bytes;
  const auto bytes = static_cast<uint32_t>(pass.piece_bytes(step.from));
  const uint32_t piece = fold.piece++;
  const uint32_t coming = smaller(piece * most, bytes);
  const uint32_t arrived = piece == 0 ? 0 : (piece - 1) * most;
  if (arrived >= bytes) return false;

  char* const to = pass.slice(step.to_buffer, step.to);
  const auto landing = [&](uint32_t index, uint32_t start) {
    return pass.starts[ISOMEM_BUFFER_SCRATCH] + index % 2 * half +
           address_of(to + start) % kAlignment;
  };
  fold.to = to + arrived;
  fold.bytes = coming - arrived;
  fold.add(pass, fold.to);
  fold.add(pass, landing(piece - 1, arrived));
  if (pass.lanes.rank == 0 && coming < bytes) {
    submit(pass.call(),
           transfer_request(ISOMEM_REQUEST_GET, false, pass.team->members[step.peer].pe,
                            pass.slice(step.from_buffer, step.from) + coming,
                            landing(piece, coming), smaller(most, bytes - coming)));
  }
  return true;
}

// Describes the step's next fold, or returns false if there is none.
ISOMEM_COLD bool prepare_fold(OnStack<const Pass> own_pass, OnStack<Fold> own_fold) {
  limit_registers();
  const Pass& pass = own_pass;
  Fold& fold = own_fold;
  fold.count = 0;
  fold.unlike = 0;
  const bool mapped = pass.offset_of(pass.step->peer, pass.step->from_buffer) != ISOMEM_UNMAPPED;
  return mapped ? fold_mapped(pass, fold) : fold_fetched(pass, fold);
}

template <class Group, class Reducer>
ISOMEM_FN void reduce_pieces(Group group, Pass& pass, const Reducer& reducer) {
  Fold fold;
  fold.piece = 0;
  fold.last_step = pass.step;
  ISOMEM_NO_UNROLL
  while (prepare_fold(pass, fold)) {
    group.sync();
    reducer.fold(pass.lanes, FoldInputs{fold, pass.inputs(), fold.count}, FoldOutput{fold},
                 fold.bytes);
    group.sync();
  }
  pass.step = fold.last_step;
}

ISOMEM_END_CORE
