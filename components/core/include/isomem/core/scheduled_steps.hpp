// The steps of a schedule that need no element type. See schedule.h for what they mean.
#pragma once

#include <isomem/abi/schedule.h>

#include <isomem/core/collective_args.hpp>
#include <isomem/core/rma.hpp>

ISOMEM_BEGIN_CORE

// What one round of a schedule works on.
struct Pass {
  const isomem_member* members;
  uint64_t* flags;
  uint64_t round;
  int handle;
  int rank;
  int root;
  uint32_t area_bytes;

  // By ISOMEM_BUFFER_*: where this round's piece of slice 0 is, and how far it is to the next
  // one's.
  char* starts[3];
  size_t pitches[3];
  size_t slice_bytes;
  size_t limit;     // Where the last slice is cut short, when slices are parts of one block.
  Strides strides;  // Of the user's buffers. An element of no bytes means that they have no gaps.

  ISOMEM_FN int peer_of(const isomem_step& step, int repeat) const {
    return step.peer == ISOMEM_PEER_ROOT ? root : step.peer + repeat * step.peer_step;
  }
  ISOMEM_FN uint64_t flag_of(const isomem_step& step) const {
    return round * ISOMEM_STAGES + step.stage;
  }
  ISOMEM_FN char* slice(int buffer, int index) const {
    return starts[buffer] + index * pitches[buffer];
  }
  ISOMEM_FN const int64_t& offset_of(int member, int buffer) const {
    return buffer == ISOMEM_BUFFER_SCRATCH ? members[member].scratch_offset
                                           : members[member].heap_offset;
  }

  // How many of a step's slices make one piece: all if they lie end to end in both buffers.
  ISOMEM_FN int slices_a_piece(const isomem_step& step) const {
    const bool dense = strides.element_bytes == 0 && pitches[step.from_buffer] == slice_bytes &&
                       pitches[step.to_buffer] == slice_bytes;
    return dense ? step.slices : 1;
  }
  ISOMEM_FN size_t piece_bytes(int first_slice, int slices) const {
    return smaller(slices * slice_bytes, limit - smaller(limit, first_slice * slice_bytes));
  }
};

ISOMEM_COLD void signal_members(Call call, Lanes lanes, const Pass& pass, const isomem_step& step) {
  if (lanes.rank >= static_cast<uint32_t>(step.repeats)) return;
  fence_release();
  uint64_t* const flag = pass.flags + pass.rank;
  ISOMEM_NO_UNROLL
  for (int repeat = lanes.rank; repeat < step.repeats; repeat += lanes.size) {
    const isomem_member& member = pass.members[pass.peer_of(step, repeat)];
    if (member.scratch_offset != ISOMEM_UNMAPPED) {
      store_fenced(displaced(flag, member.scratch_offset), pass.flag_of(step));
    } else {
      submit(call, signal_request({flag, pass.flag_of(step), kSignalSet}, member.pe, true));
    }
  }
}

ISOMEM_COLD void await_signals(Call call, Lanes lanes, const Pass& pass, const isomem_step& step) {
  if (lanes.rank >= static_cast<uint32_t>(step.repeats)) return;
  const uint64_t awaited = pass.flag_of(step);
  ISOMEM_NO_UNROLL
  for (int repeat = lanes.rank; repeat < step.repeats; repeat += lanes.size) {
    const int peer = pass.peer_of(step, repeat);
    if (peer == pass.rank) continue;
    const uint64_t* const flag = pass.flags + peer;
    spin_until(
        call, [=] { return load_polled(flag) >= awaited; },
        [&] {
          return Finding{ISOMEM_CAUSE_WAITING_MEMBER, pass.handle, pass.members[peer].pe};
        });
  }
  acquire_polled();
}

ISOMEM_FN void move_piece(Call call, Lanes lanes, const Pass& pass, const isomem_step& step,
                          int repeat, int slice, int slices) {
  const int first = step.from + repeat * step.from_step + slice;
  const size_t bytes = pass.piece_bytes(first, slices);
  if (bytes == 0) return;
  char* from = pass.slice(step.from_buffer, first);
  char* to = pass.slice(step.to_buffer, step.to + repeat * step.to_step + slice);
  const bool puts = step.kind == ISOMEM_STEP_PUT;
  const int peer = pass.peer_of(step, repeat);
  const int64_t offset = pass.offset_of(peer, puts ? step.to_buffer : step.from_buffer);
  if (offset == ISOMEM_UNMAPPED) {
    const Transfer transfer{to, from, bytes, pass.members[peer].pe, puts, false};
    if (lanes.rank == 0) submit(call, transfer.request());
    return;
  }
  to += puts ? offset : 0;
  from += puts ? 0 : offset;
  const uint32_t element = pass.strides.element_bytes;
  if (element == 0) return copy(lanes, to, from, bytes);
  const Strides strides{step.to_buffer == ISOMEM_BUFFER_DEST ? pass.strides.dest : element,
                        step.from_buffer == ISOMEM_BUFFER_SOURCE ? pass.strides.source : element,
                        element};
  copy_strided(lanes, to, from, strides, static_cast<uint32_t>(bytes) / element);
}

// Pieces too small for all the lanes are moved side by side.
ISOMEM_COLD void move_slices(Call call, Lanes lanes, const Pass& pass, const isomem_step& step) {
  const int slices = pass.slices_a_piece(step);
  const uint32_t pieces_a_repeat = slices == 1 ? step.slices : 1;
  const auto share = static_cast<uint32_t>(
      smaller<size_t>(lanes.size, slices * pass.slice_bytes / sizeof(Vector) + 1));
  const uint32_t ways = lanes.size / share;
  const uint32_t way = lanes.rank / share;
  if (way >= ways) return;
  ISOMEM_NO_UNROLL
  for (uint32_t piece = way; piece < step.repeats * pieces_a_repeat; piece += ways) {
    move_piece(call, {lanes.rank - way * share, share}, pass, step, piece / pieces_a_repeat,
               piece % pieces_a_repeat, slices);
  }
}

// These lanes' share of a step. The group synchronises between steps.
ISOMEM_FN void take_step(Call call, Lanes lanes, const Pass& pass, const isomem_step& step) {
  switch (step.kind) {
    case ISOMEM_STEP_SIGNAL: return signal_members(call, lanes, pass, step);
    case ISOMEM_STEP_WAIT: return await_signals(call, lanes, pass, step);
    case ISOMEM_STEP_PUT:
    case ISOMEM_STEP_GET: return move_slices(call, lanes, pass, step);
    default:
      if (lanes.rank != 0) return;
      submit(call, ordering_request(step.kind == ISOMEM_STEP_FLUSH ? ISOMEM_REQUEST_FLUSH
                                                                   : ISOMEM_REQUEST_QUIET));
  }
}

ISOMEM_END_CORE
