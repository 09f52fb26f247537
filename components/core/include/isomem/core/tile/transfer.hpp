// Tile calls that only move data: put, get, broadcast and allgather. None waits for a peer, and
// each synchronises its group on entry and on exit.
#pragma once

#include <isomem/core/rma/rma.hpp>
#include <isomem/core/tile/pieces.hpp>

ISOMEM_BEGIN_CORE

template <class Unit, uint32_t kDepth>
ISOMEM_FN void copy_piece_by(const TileWork& work) {
  move_piece<Unit, kDepth>(work, [](const Unit* from, uint32_t) { return load_data(from); });
}

ISOMEM_COLD void copy_narrow_piece(OnStack<const TileWork> stacked_work) {
  limit_registers();
  const TileWork& work = stacked_work;
  const TileMove& piece = work.piece;
  const uint64_t bits = address_of(piece.to) | address_of(piece.from) | piece.to_pitch |
                        piece.from_pitch | piece.row_bytes;
  if (bits % 4 == 0) return copy_piece_by<uint32_t, 2>(work);
  if (bits % 2 == 0) return copy_piece_by<uint16_t, 2>(work);
  copy_piece_by<uint8_t, 1>(work);
}

ISOMEM_FN void copy_pieces(TileWork& work) {
  ISOMEM_NO_UNROLL
  while (next_piece(work)) work.is_wide ? copy_piece_by<Vector, 4>(work) : copy_narrow_piece(work);
}

// Called after every lane has submitted its requests. It waits until the sources of puts may be
// reused, or until the data of gets has arrived.
template <class Group>
ISOMEM_FN void complete_requests(Group group, const TileWork& work, bool is_put) {
  group.sync();
  if (work.lanes.rank != 0 || !has_proxy(work.call())) return;
  is_put ? static_cast<void>(submit(work.call(), ordering_request(ISOMEM_REQUEST_FLUSH)))
         : quiet(work.call());
}

// Checks a put or get. Returns true if it must go through the network. Otherwise it sets `whole` to
// the copy between mapped addresses.
ISOMEM_COLD bool plan_transfer(OnStack<TileWork> stacked_work, int pe, bool is_put) {
  limit_registers();
  TileWork& work = stacked_work;
  TileMove& whole = work.whole;
  compute_move(work.given, {0, 1}, whole, work.fault());
  if (!work.has_fault() && (pe < 0 || pe >= work.call().state.n_pes)) {
    work.fault() = {ISOMEM_CAUSE_BAD_PE, pe, work.call().state.n_pes};
  }
  if (work.has_fault() || whole.rows == 0) return false;
  const int argument = is_put ? ISOMEM_ARGUMENT_DEST : ISOMEM_ARGUMENT_SOURCE;
  char* const remote = locate_rows(work, argument, pe);
  if (pe == work.call().state.my_pe && !whole.is_in_place() &&
      overlap(whole.read(), whole.written())) {
    work.fault() = overlapping(work.given);
  }
  if (work.has_fault()) return false;
  if (work.lanes.rank == 0) {
    count_message(work.call().state, pe, argument, whole.rows * whole.row_bytes);
  }
  if (remote == nullptr) return true;
  if (is_put) {
    whole.to = remote;
  } else {
    whole.from = remote;
  }
  return false;
}

template <class Group>
ISOMEM_COLD int begin_transfer(Group group, OnStack<TileWork> stacked_work, int pe, bool is_put,
                               bool blocking) {
  limit_registers();
  TileWork& work = stacked_work;
  work.enter(group);
  if (plan_transfer(work, pe, is_put)) {
    RowRequests requests{work.whole, is_put, 0, work.lanes.rank};
    request_rows(work, requests, pe);
    if (blocking) complete_requests(group, work, is_put);
    work.whole.rows = 0;
  }
  start_pieces(work);
  return work.status();
}

// A put or get. To a mapped peer, even a non-blocking one is complete when the call returns.
template <class Group>
ISOMEM_FN int transfer_tile(Call call, Group group, const TileArguments& given, int pe, bool is_put,
                            bool blocking) {
  TileWork work(call, 0, given);
  if (const int status = begin_transfer(group, work, pe, is_put, blocking)) return status;
  copy_pieces(work);
  group.sync();
  return ISOMEM_OK;
}

// Whether an allgather would overwrite this member's source. Other members may clip their tiles
// differently, so in a call that clips, only the first slot is known to be written.
ISOMEM_FN bool source_is_gathered_on(const TileWork& work) {
  const TileArguments& given = work.given;
  Rows gathered = work.whole.written();
  gathered.start = static_cast<int64_t>(address_of(given.dest.data));
  if (given.limits[0] == kNoLimit) {
    const int inner = row_dimension(given);
    gathered.count = given.dest.extents[1 - inner];
    gathered.pitch = gathered.count > 1 ? given.dest.strides[1 - inner] * given.element_bytes : 0;
    gathered.bytes = given.dest.extents[inner] * given.element_bytes;
  }
  return overlap(work.whole.read(), gathered);
}

ISOMEM_COLD void plan_distribution(OnStack<TileWork> stacked_work, bool gathers) {
  limit_registers();
  TileWork& work = stacked_work;
  const TileMove& whole = work.whole;
  const TileSlot slot = gathers ? TileSlot{work.team().rank, work.team().size} : TileSlot{0, 1};
  compute_move(work.given, slot, work.whole, work.fault());
  if (whole.rows == 0) return;
  locate_rows(work, ISOMEM_ARGUMENT_DEST, work.call().state.my_pe);
  if (!whole.is_in_place() &&
      (overlap(whole.read(), whole.written()) || (gathers && source_is_gathered_on(work)))) {
    work.fault() = overlapping(work.given);
  }
  if (work.has_fault()) return;
  store_to_members(work, whole.is_in_place());
}

template <class Group>
ISOMEM_COLD int begin_distribution(Group group, OnStack<TileWork> stacked_work, bool gathers) {
  limit_registers();
  TileWork& work = stacked_work;
  work.enter(group);
  if (work.finds_team()) plan_distribution(work, gathers);
  if (work.has_fault()) return work.status();
  if (work.is_scheduled()) request_from_members(work, {work.whole, kPut, 0, 0});
  start_pieces(work);
  return ISOMEM_OK;
}

template <class Group>
ISOMEM_COLD void end_distribution(Group group, OnStack<const TileWork> stacked_work) {
  limit_registers();
  const TileWork& work = stacked_work;
  if (work.is_scheduled()) complete_requests(group, work, kPut);
  group.sync();
}

// A broadcast, or an allgather if it `gathers`. The source is free when the call returns. It uses
// none of the team's scratch, so several groups may be in it at once.
template <class Group>
ISOMEM_FN int distribute_tile(Call call, Group group, int team, const TileArguments& given,
                              bool gathers) {
  TileWork work(call, team, given);
  if (const int status = begin_distribution(group, work, gathers)) return status;
  copy_pieces(work);
  end_distribution(group, work);
  return ISOMEM_OK;
}

ISOMEM_END_CORE
