// The steps of a schedule that reduce.
#pragma once

#include <isomem/core/scheduled_steps.hpp>

ISOMEM_BEGIN_CORE

// One call of the reducer. Its inputs are a slice of each of some evenly spaced members, after `to`
// itself if the reduction continues.
struct Fold {
  uint32_t index;  // Among the step's folds.
  bool continues;
  char* to;
  size_t bytes;
  const char* from;
  ptrdiff_t from_step;
  const int64_t* offsets;
  int offset_step;  // In bytes.
  int repeats;
};

struct FoldInputs {
  const Fold& fold;
  int count;

  ISOMEM_FN const char* operator[](int index) const {
    index -= fold.continues;
    if (index < 0) return fold.to;
    return fold.from + index * fold.from_step + *displaced(fold.offsets, index * fold.offset_step);
  }
  ISOMEM_FN uint64_t bits_unlike(uint64_t address) const {
    return (address_of(fold.from) ^ address) | fold.from_step;
  }
};

struct FoldOutput {
  static constexpr int count = 1;
  const Fold& fold;

  ISOMEM_FN char* operator[](int) const { return fold.to; }
  ISOMEM_FN uint64_t bits_unlike(uint64_t) const { return 0; }
};

// An unmapped peer's data comes through the halves of the round's area: fold k fetches piece k, and
// meanwhile reduces piece k - 1. Returns false when all is done.
ISOMEM_FN bool fetch_for_fold(const Pass& pass, Fold& fold) {
  // A piece is aligned as its place in `to` is, so that the reducer can use wide accesses.
  constexpr uint32_t kAlignment = 64;
  const uint32_t half = pass.team->schedules->area_bytes / 2;
  const uint32_t most = (half - kAlignment) / pass.element_bytes * pass.element_bytes;
  const auto bytes = static_cast<uint32_t>(fold.bytes);
  const uint32_t next = smaller(fold.index * most, bytes);
  const uint32_t done = fold.index == 0 ? 0 : (fold.index - 1) * most;
  if (done >= bytes) return false;
  const auto landing = [&](uint32_t index, uint32_t start) {
    return pass.starts[ISOMEM_BUFFER_SCRATCH] + index % 2 * half +
           address_of(fold.to + start) % kAlignment;
  };
  const isomem_request request =
      transfer_request(ISOMEM_REQUEST_GET, false, pass.team->members[pass.step->peer].pe,
                       fold.from + next, landing(fold.index, next), smaller(most, bytes - next));
  fold.from = landing(fold.index - 1, done);
  fold.offsets = &pass.offset_of(pass.team->rank, ISOMEM_BUFFER_SCRATCH);
  fold.to += done;
  fold.bytes = next - done;
  if (pass.lanes.rank == 0 && request.extent != 0) submit(pass.call(), request);
  return true;
}

// Describes the step's fold number `fold.index`, or returns false if there is none.
ISOMEM_COLD bool prepare_fold(const Pass& pass, Fold& fold) {
  const bool mapped = pass.offset_of(pass.step->peer, pass.step->from_buffer) != ISOMEM_UNMAPPED;
  if (!mapped && fold.index != 0 && pass.lanes.rank == 0) quiet(pass.call());

  const isomem_step& step = *pass.step;
  const uint32_t slice = mapped ? fold.index * pass.slices_a_piece() : 0;
  if (slice >= static_cast<uint32_t>(step.slices)) return false;
  fold.continues = step.kind == ISOMEM_STEP_COMBINE;
  fold.to = pass.slice(step.to_buffer, step.to + slice);
  fold.bytes = pass.piece_bytes(step.from + slice);
  fold.from = pass.slice(step.from_buffer, step.from + slice);
  fold.from_step = static_cast<ptrdiff_t>(step.from_step * pass.pitches[step.from_buffer]);
  fold.offsets = &pass.offset_of(step.peer, step.from_buffer);
  fold.offset_step = step.peer_step * static_cast<int>(sizeof(isomem_member));
  fold.repeats = step.repeats;
  return mapped || fetch_for_fold(pass, fold);
}

template <class Group, class Reducer>
ISOMEM_FN void reduce_pieces(Group group, const Pass& pass, const Reducer& reducer) {
  Fold fold;
  ISOMEM_NO_UNROLL
  for (fold.index = 0; prepare_fold(pass, fold); ++fold.index) {
    group.sync();
    reducer.fold(pass.lanes, FoldInputs{fold, fold.repeats + fold.continues}, FoldOutput{fold},
                 fold.bytes);
    group.sync();
  }
}

ISOMEM_END_CORE
