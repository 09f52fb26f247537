// The steps of a schedule that need no element type. abi/schedule.h says what each means.
//
// A callee's registers are added to those that its callers keep live. So all state is in one struct
// on the stack, and is reloaded after each call.
#pragma once

#include <isomem/abi/schedule.h>

#include <isomem/core/collective/mismatch.hpp>
#include <isomem/core/rma/rma.hpp>

ISOMEM_BEGIN_CORE

// One thread's state while it runs a schedule.
struct ScheduleRun {
  ColdCall cold_call;
  Lanes lanes;
  int handle;
  int root;
  const isomem_team_state* team;
  const isomem_schedule* schedule;

  uint64_t round;
  const isomem_step* step;
  const isomem_step* end;

  // Indexed by ISOMEM_BUFFER_*. `starts` is the address of this round's part of slice 0, `pitches`
  // the bytes from one slice to the next, and `strides` the distance between elements, in elements.
  char* starts[3];
  size_t pitches[3];
  size_t strides[3];
  size_t bytes_left;  // Of each block, after this round.
  uint32_t element_bytes;
  uint32_t round_bytes;  // Of each block, in this round.
  uint32_t slice_bytes;
  int root_position;
  uint32_t tag;

  ISOMEM_FN Call call() const { return cold_call; }

  ISOMEM_FN uint64_t* root_offset() const {
    return reinterpret_cast<uint64_t*>(team->scratch + sizeof(isomem_team_counters));
  }
  ISOMEM_FN uint64_t* flag_from(int member) const {
    return root_offset() + 1 + round % 2 * team->size + member;
  }
  ISOMEM_FN uint64_t flag() const {
    return uint64_t{tag} << 32 | 0x80000000U |
           static_cast<uint32_t>(round * ISOMEM_STAGES + step->stage);
  }
  ISOMEM_FN const char** inputs() const {
    return reinterpret_cast<const char**>(root_offset() + 1) + 2 * team->size;
  }

  ISOMEM_FN int peer(int repeat) const {
    return step->peer == ISOMEM_PEER_ROOT ? root : step->peer + repeat * step->peer_step;
  }
  ISOMEM_FN const int64_t& offset_of(int member, int buffer) const {
    const isomem_member& entry = team->members[member];
    return buffer == ISOMEM_BUFFER_SCRATCH ? entry.scratch_offset : entry.heap_offset;
  }
  ISOMEM_FN char* slice(int buffer, int index) const {
    return offset_by(starts[buffer], index * pitches[buffer]);  // An ignored buffer may be null.
  }

  // How many of the step's slices one copy moves: all of them, if they are contiguous in both
  // buffers.
  ISOMEM_FN uint32_t slices_per_piece() const {
    const bool dense =
        pitches[step->from_buffer] == slice_bytes && pitches[step->to_buffer] == slice_bytes;
    return dense ? step->slices : 1;
  }
  // The last slices of a block may be short or empty, since the slice size is rounded up.
  ISOMEM_FN size_t piece_bytes(uint32_t first_slice) const {
    const size_t bytes = size_t{slices_per_piece()} * slice_bytes;
    if (schedule->parts == 0) return bytes;
    return smaller<size_t>(bytes, round_bytes - smaller(round_bytes, first_slice * slice_bytes));
  }
};

ISOMEM_FN void send_word(const ScheduleRun& run, int member) {
  uint64_t* word = run.flag_from(run.team->rank);
  uint64_t value = run.flag();
  if (run.step->kind == ISOMEM_STEP_ROOT_OFFSET) {
    word = run.root_offset();
    value = run.team->rank == run.root
                ? run.starts[run.step->from_buffer] - run.call().state.heap_base
                : load_relaxed(word);
  }
  const isomem_member& peer = run.team->members[member];
  if (peer.scratch_offset != ISOMEM_UNMAPPED) {
    store_after_fence(offset_by(word, peer.scratch_offset), value);
  } else {
    submit(run.call(), signal_request({word, value, kSignalSet}, peer.pe, kOrdered));
  }
}

// SIGNAL or NOTE.
ISOMEM_COLD void send_words(OnStack<const ScheduleRun> stacked_run) {
  limit_registers();
  const ScheduleRun& run = stacked_run;
  fence_release();
  ISOMEM_NO_UNROLL
  for (int repeat = run.lanes.rank; repeat < run.step->repeats; repeat += run.lanes.size) {
    send_word(run, run.peer(repeat));
  }
}

// Comparing calls with an unmapped member takes blocking reads over the network. So unless its flag
// already shows a different tag, that is done rarely, and only after this wait's stall report.
ISOMEM_COLD bool is_time_to_compare(OnStack<const ScheduleRun> stacked_run, int member,
                                    OnStack<StallTimer> stacked_timer) {
  limit_registers();
  const ScheduleRun& run = stacked_run;
  StallTimer& timer = stacked_timer;
  const uint64_t unlike = load_relaxed(run.flag_from(member)) ^ run.flag();
  return (static_cast<uint32_t>(unlike) < ISOMEM_STAGES && unlike >> 32 != 0) ||
         run.team->members[member].scratch_offset != ISOMEM_UNMAPPED ||
         timer.report_is_due(timer.ticks_waited() / 4 * 3);
}

ISOMEM_COLD void await_signals(OnStack<const ScheduleRun> stacked_run) {
  limit_registers();
  const ScheduleRun& run = stacked_run;
  ISOMEM_NO_UNROLL
  for (int repeat = run.lanes.rank; repeat < run.step->repeats; repeat += run.lanes.size) {
    const int peer = run.peer(repeat);
    if (peer == run.team->rank) continue;
    const uint64_t* flag = run.flag_from(peer);
    uint64_t awaited = run.flag();
    const auto has_arrived = [&] {  // The peer may be at a later stage of the same round.
      const uint64_t seen = load_polled(flag);
      return (seen ^ awaited) < ISOMEM_STAGES && seen >= awaited;
    };
    StallTimer timer;
    spin_until(run.call(), has_arrived, [&] {
      publish_call(run.call(), run.handle, Protocol::kHandshake);
      if (is_time_to_compare(run, peer, timer)) compare_calls<true>(run.call(), run.handle, peer);
      flag = run.flag_from(opaque(peer));  // Recomputed, so as not to stay live across a request.
      awaited = run.flag();
      return Diagnostic{ISOMEM_CAUSE_WAITING_MEMBER, run.handle, run.team->members[peer].pe};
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

// If a piece is too small to occupy all lanes, several pieces are copied at the same time.
ISOMEM_FN void share_pieces(const ScheduleRun& run, Piece& piece) {
  const size_t useful = size_t{run.slices_per_piece()} * run.slice_bytes / sizeof(Vector) + 1;
  const auto share = static_cast<uint32_t>(smaller<size_t>(run.lanes.size, useful));
  const uint32_t way = run.lanes.rank / share;
  piece.lanes = {run.lanes.rank - way * share, share};
  piece.ways = run.lanes.size / share;
  piece.index = way < piece.ways ? way : ~0U;
}

// Works out the next piece's addresses, or returns false if there is none. If the peer is not
// mapped, this submits the request itself and leaves the piece with zero bytes.
ISOMEM_COLD bool locate_piece(OnStack<const ScheduleRun> stacked_run,
                              OnStack<Piece> stacked_piece) {
  limit_registers();
  const ScheduleRun& run = stacked_run;
  Piece& piece = stacked_piece;
  const isomem_step& step = *run.step;
  const uint32_t pieces_per_repeat = run.slices_per_piece() == 1 ? step.slices : 1;
  const uint32_t repeat = piece.index / pieces_per_repeat;
  if (repeat >= static_cast<uint32_t>(step.repeats)) return false;
  const uint32_t slice = piece.index - repeat * pieces_per_repeat;
  piece.index += piece.ways;

  const uint32_t first = step.from + repeat * step.from_step + slice;
  const size_t bytes = run.piece_bytes(first);
  char* const from = run.slice(step.from_buffer, first);
  char* const to = run.slice(step.to_buffer, step.to + repeat * step.to_step + slice);
  const bool puts = step.kind == ISOMEM_STEP_PUT;
  const int remote_buffer = puts ? step.to_buffer : step.from_buffer;
  char* remote = puts ? to : from;
  if (step.peer == ISOMEM_PEER_ROOT) {
    const uint64_t inside = address_of(remote) - address_of(run.starts[remote_buffer]);
    remote = run.call().state.heap_base + load_relaxed(run.root_offset()) + inside;
  }

  const int peer = run.peer(repeat);
  const int64_t offset = run.offset_of(peer, remote_buffer);
  piece.bytes = offset != ISOMEM_UNMAPPED ? bytes : 0;
  if (offset != ISOMEM_UNMAPPED) {
    piece.to = puts ? remote + offset : to;
    piece.from = puts ? from : remote + offset;
  } else if (piece.lanes.rank == 0 && bytes != 0) {
    submit(run.call(),
           transfer_request(puts ? ISOMEM_REQUEST_PUT : ISOMEM_REQUEST_GET, kNonBlocking,
                            run.team->members[peer].pe, remote, puts ? from : to, bytes));
  }
  return true;
}

template <bool kStrided>
ISOMEM_FN void move_pieces(const ScheduleRun& run) {
  Piece piece;
  share_pieces(run, piece);
  ISOMEM_NO_UNROLL
  while (locate_piece(run, piece)) {
    if (piece.bytes == 0 || piece.to == piece.from) continue;
    if constexpr (kStrided) {
      const uint32_t element = run.element_bytes;
      const Strides strides{static_cast<ptrdiff_t>(run.strides[run.step->to_buffer] * element),
                            static_cast<ptrdiff_t>(run.strides[run.step->from_buffer] * element),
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
