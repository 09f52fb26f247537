// The steps of a schedule that need no element type. See schedule.h for what they mean.
//
// A callee's registers add to those that its callers keep. So all state is in one struct on the
// stack, and is read again after each call.
#pragma once

#include <isomem/abi/schedule.h>

#include <isomem/core/collective/mismatch.hpp>
#include <isomem/core/rma/rma.hpp>

ISOMEM_BEGIN_CORE

// One thread's progress through a scheduled call.
struct Pass {
  ColdCall cold_call;
  Lanes lanes;
  int handle;
  int root;
  const isomem_team_state* team;
  const isomem_schedule* schedule;

  uint64_t round;
  const isomem_step* step;
  const isomem_step* end;

  // By ISOMEM_BUFFER_*: where this round's piece of slice 0 is, the distance to the next slice, and
  // the distance between elements, counted in elements.
  char* starts[3];
  size_t pitches[3];
  size_t strides[3];
  size_t bytes_left;  // Of each block, after this round.
  uint32_t element_bytes;
  uint32_t carried;  // Of each block, in this round.
  uint32_t slice_bytes;
  int root_position;
  uint32_t tag;

  ISOMEM_FN Call call() const { return cold_call; }

  ISOMEM_FN uint64_t* note() const {
    return reinterpret_cast<uint64_t*>(team->scratch + sizeof(isomem_team_counters));
  }
  ISOMEM_FN uint64_t* flag_from(int member) const {
    return note() + 1 + round % 2 * team->size + member;
  }
  ISOMEM_FN uint64_t flag() const {
    return uint64_t{tag} << 32 | 0x80000000U |
           static_cast<uint32_t>(round * ISOMEM_STAGES + step->stage);
  }
  ISOMEM_FN const char** inputs() const {
    return reinterpret_cast<const char**>(note() + 1) + 2 * team->size;
  }

  ISOMEM_FN int peer(int repeat) const {
    return step->peer == ISOMEM_PEER_ROOT ? root : step->peer + repeat * step->peer_step;
  }
  ISOMEM_FN const int64_t& offset_of(int member, int buffer) const {
    const isomem_member& entry = team->members[member];
    return buffer == ISOMEM_BUFFER_SCRATCH ? entry.scratch_offset : entry.heap_offset;
  }
  ISOMEM_FN char* slice(int buffer, int index) const {
    return displaced(starts[buffer], index * pitches[buffer]);  // An ignored buffer may be null.
  }

  // How many of the step's slices make one piece: all, if they lie end to end in both buffers.
  ISOMEM_FN uint32_t slices_a_piece() const {
    const bool dense =
        pitches[step->from_buffer] == slice_bytes && pitches[step->to_buffer] == slice_bytes;
    return dense ? step->slices : 1;
  }
  // The parts of a block may reach past its end.
  ISOMEM_FN size_t piece_bytes(uint32_t first_slice) const {
    const size_t bytes = size_t{slices_a_piece()} * slice_bytes;
    if (schedule->parts == 0) return bytes;
    return smaller<size_t>(bytes, carried - smaller(carried, first_slice * slice_bytes));
  }
};

ISOMEM_FN void send_word(const Pass& pass, int member) {
  uint64_t* word = pass.flag_from(pass.team->rank);
  uint64_t value = pass.flag();
  if (pass.step->kind == ISOMEM_STEP_ROOT_OFFSET) {
    word = pass.note();
    value = pass.team->rank == pass.root
                ? pass.starts[pass.step->from_buffer] - pass.call().state.heap_base
                : load_relaxed(word);
  }
  const isomem_member& peer = pass.team->members[member];
  if (peer.scratch_offset != ISOMEM_UNMAPPED) {
    store_fenced(displaced(word, peer.scratch_offset), value);
  } else {
    submit(pass.call(), signal_request({word, value, kSignalSet}, peer.pe, true));
  }
}

// SIGNAL or NOTE.
ISOMEM_COLD void send_words(OnStack<const Pass> own_pass) {
  limit_registers();
  const Pass& pass = own_pass;
  fence_release();
  ISOMEM_NO_UNROLL
  for (int repeat = pass.lanes.rank; repeat < pass.step->repeats; repeat += pass.lanes.size) {
    send_word(pass, pass.peer(repeat));
  }
}

// A read across the network waits for that member. So unless its flag shows another tag, the read
// is made seldom, and only after this wait has been reported.
ISOMEM_COLD bool is_time_to_compare(OnStack<const Pass> own_pass, int member,
                                    OnStack<StallTimer> own_timer) {
  limit_registers();
  const Pass& pass = own_pass;
  StallTimer& timer = own_timer;
  const uint64_t unlike = load_relaxed(pass.flag_from(member)) ^ pass.flag();
  return (static_cast<uint32_t>(unlike) < ISOMEM_STAGES && unlike >> 32 != 0) ||
         pass.team->members[member].scratch_offset != ISOMEM_UNMAPPED ||
         timer.report_is_due(timer.ticks_waited() / 4 * 3);
}

ISOMEM_COLD void await_signals(OnStack<const Pass> own_pass) {
  limit_registers();
  const Pass& pass = own_pass;
  ISOMEM_NO_UNROLL
  for (int repeat = pass.lanes.rank; repeat < pass.step->repeats; repeat += pass.lanes.size) {
    const int peer = pass.peer(repeat);
    if (peer == pass.team->rank) continue;
    const uint64_t* flag = pass.flag_from(peer);
    uint64_t awaited = pass.flag();
    const auto has_come = [&] {  // It may be at a later stage of the round.
      const uint64_t seen = load_polled(flag);
      return (seen ^ awaited) < ISOMEM_STAGES && seen >= awaited;
    };
    StallTimer timer;
    spin_until(pass.call(), has_come, [&] {
      show_call(pass.call(), pass.handle, false);
      if (is_time_to_compare(pass, peer, timer))
        compare_calls<true>(pass.call(), pass.handle, peer);
      flag = pass.flag_from(opaque(peer));  // So that no register keeps them across a request.
      awaited = pass.flag();
      return Diagnostic{ISOMEM_CAUSE_WAITING_MEMBER, pass.handle, pass.team->members[peer].pe};
    });
  }
  acquire_polled();
}

// Some lanes' share of a PUT or GET step: every `ways`-th piece, from `index` on.
struct Piece {
  Lanes lanes;
  uint32_t ways;
  uint32_t index;
  char* to;
  const char* from;
  size_t bytes;
};

// Pieces too small for all the lanes are moved side by side.
ISOMEM_FN void share_pieces(const Pass& pass, Piece& piece) {
  const size_t useful = size_t{pass.slices_a_piece()} * pass.slice_bytes / sizeof(Vector) + 1;
  const auto share = static_cast<uint32_t>(smaller<size_t>(pass.lanes.size, useful));
  const uint32_t way = pass.lanes.rank / share;
  piece.lanes = {pass.lanes.rank - way * share, share};
  piece.ways = pass.lanes.size / share;
  piece.index = way < piece.ways ? way : ~0U;
}

// Finds the piece's addresses and returns true, or returns false if there is no such piece. One
// that the network moves is requested here, and left with no bytes.
ISOMEM_COLD bool locate_piece(OnStack<const Pass> own_pass, OnStack<Piece> own_piece) {
  limit_registers();
  const Pass& pass = own_pass;
  Piece& piece = own_piece;
  const isomem_step& step = *pass.step;
  const uint32_t pieces_a_repeat = pass.slices_a_piece() == 1 ? step.slices : 1;
  const uint32_t repeat = piece.index / pieces_a_repeat;
  if (repeat >= static_cast<uint32_t>(step.repeats)) return false;
  const uint32_t slice = piece.index - repeat * pieces_a_repeat;
  piece.index += piece.ways;

  const uint32_t first = step.from + repeat * step.from_step + slice;
  const size_t bytes = pass.piece_bytes(first);
  char* const from = pass.slice(step.from_buffer, first);
  char* const to = pass.slice(step.to_buffer, step.to + repeat * step.to_step + slice);
  const bool puts = step.kind == ISOMEM_STEP_PUT;
  const int remote_buffer = puts ? step.to_buffer : step.from_buffer;
  char* remote = puts ? to : from;
  if (step.peer == ISOMEM_PEER_ROOT) {
    const uint64_t inside = address_of(remote) - address_of(pass.starts[remote_buffer]);
    remote = pass.call().state.heap_base + load_relaxed(pass.note()) + inside;
  }

  const int peer = pass.peer(repeat);
  const int64_t offset = pass.offset_of(peer, remote_buffer);
  piece.bytes = offset != ISOMEM_UNMAPPED ? bytes : 0;
  if (offset != ISOMEM_UNMAPPED) {
    piece.to = puts ? remote + offset : to;
    piece.from = puts ? from : remote + offset;
  } else if (piece.lanes.rank == 0 && bytes != 0) {
    submit(pass.call(),
           transfer_request(puts ? ISOMEM_REQUEST_PUT : ISOMEM_REQUEST_GET, false,
                            pass.team->members[peer].pe, remote, puts ? from : to, bytes));
  }
  return true;
}

template <bool kStrided>
ISOMEM_FN void move_pieces(const Pass& pass) {
  Piece piece;
  share_pieces(pass, piece);
  ISOMEM_NO_UNROLL
  while (locate_piece(pass, piece)) {
    if (piece.bytes == 0 || piece.to == piece.from) continue;
    if constexpr (kStrided) {
      const uint32_t element = pass.element_bytes;
      const Strides strides{static_cast<ptrdiff_t>(pass.strides[pass.step->to_buffer] * element),
                            static_cast<ptrdiff_t>(pass.strides[pass.step->from_buffer] * element),
                            element};
      copy_strided(piece.lanes, piece.to, piece.from, strides,
                   piece.bytes >> ceiling_log2(element));
    } else if constexpr (ISOMEM_ON_GPU) {
      copy_unaligned<kWarpLanes>(piece.lanes, piece.to, piece.from, piece.bytes);
    } else {
      copy(piece.lanes, piece.to, piece.from, piece.bytes);
    }
  }
}

ISOMEM_END_CORE
