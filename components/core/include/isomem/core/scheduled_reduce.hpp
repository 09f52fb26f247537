// The steps of a schedule that reduce.
#pragma once

#include <isomem/core/scheduled_steps.hpp>

ISOMEM_BEGIN_CORE

// A reducer's inputs: `total` if there is one, then a slice of each of some evenly spaced members.
struct StepInputs {
  const char* total;
  const char* first;
  ptrdiff_t slice_step;
  const int64_t* offsets;
  int offset_step;  // In bytes.
  int count;

  ISOMEM_FN const char* operator[](int index) const {
    if (total != nullptr && index-- == 0) return total;
    return first + index * slice_step + *displaced(offsets, index * offset_step);
  }
  ISOMEM_FN uint64_t bits_unlike(uint64_t address) const {
    return (address_of(first) ^ address) | slice_step;
  }
};

struct StepOutput {
  static constexpr int count = 1;
  char* to;

  ISOMEM_FN char* operator[](int) const { return to; }
  ISOMEM_FN uint64_t bits_unlike(uint64_t) const { return 0; }
};

// One call of the reducer.
struct Fold {
  StepInputs inputs;
  StepOutput output;
  size_t bytes;
};

// Describes a step's fold number `index`, and returns false if there is none. An unmapped peer's
// data comes in halves of the round's area, one on its way while the other is folded.
ISOMEM_COLD bool prepare_fold(Call call, bool fetches, const Pass& pass, const isomem_step& step,
                              uint32_t element_bytes, uint32_t index, Fold& fold) {
  const int slices = pass.slices_a_piece(step);
  const int64_t& offset = pass.offset_of(step.peer, step.from_buffer);
  const bool mapped = offset != ISOMEM_UNMAPPED;
  const int slice = mapped ? index * slices : 0;
  if (slice >= step.slices) return false;
  const char* from = pass.slice(step.from_buffer, step.from + slice);
  char* to = pass.slice(step.to_buffer, step.to + slice);
  const size_t bytes = pass.piece_bytes(step.from + slice, slices);
  if (mapped) {
    const bool continues = step.kind == ISOMEM_STEP_COMBINE;
    fold = {{continues ? to : nullptr, from,
             static_cast<ptrdiff_t>(step.from_step * pass.pitches[step.from_buffer]), &offset,
             step.peer_step * static_cast<int>(sizeof(isomem_member)), step.repeats + continues},
            {to},
            bytes};
    return bytes != 0;
  }

  // A half is aligned as `to` is, so that the reducer can use wide accesses.
  constexpr uint32_t kAlignment = 64;
  const uint32_t most = (pass.area_bytes / 2 - kAlignment) / element_bytes * element_bytes;
  const auto start = [&](uint32_t piece) { return size_t{piece} * most; };
  const auto length = [&](uint32_t piece) { return smaller<size_t>(most, bytes - start(piece)); };
  const auto half = [&](uint32_t piece) {
    return pass.starts[ISOMEM_BUFFER_SCRATCH] + piece % 2 * (pass.area_bytes / 2) +
           address_of(to + start(piece)) % kAlignment;
  };
  if (start(index) >= bytes) return false;
  ISOMEM_NO_UNROLL
  for (uint32_t piece = index == 0 ? 0 : index + 1; fetches && piece <= index + 1; ++piece) {
    if (piece > index) quiet(call);
    if (start(piece) >= bytes) break;
    submit(call, transfer_request(ISOMEM_REQUEST_GET, false, pass.members[step.peer].pe,
                                  from + start(piece), half(piece), length(piece)));
  }
  char* const total = to + start(index);
  fold = {{total, half(index), 0, &pass.members[pass.rank].scratch_offset, 0, 2},
          {total},
          length(index)};
  return true;
}

template <class Group, class Reducer>
ISOMEM_FN void reduce_step(Call call, Group group, const Pass& pass, const isomem_step& step,
                           const Reducer& reducer) {
  Fold fold;
  ISOMEM_NO_UNROLL
  for (uint32_t index = 0;
       prepare_fold(call, group.rank() == 0, pass, step, reducer.element_bytes(), index, fold);
       ++index) {
    group.sync();
    reducer.fold(lanes_of(group), fold.inputs, fold.output, fold.bytes);
    group.sync();
  }
}

ISOMEM_END_CORE
