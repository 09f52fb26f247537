// Cuts a tile into pieces that one width of access serves, and moves them by loads and stores or by
// requests.
//
// A cold function's registers add to those that its callers keep. So a call's state is in one
// struct on the stack, and only the loops over vectors are inlined.
#pragma once

#include <isomem/core/collective/multicast.hpp>
#include <isomem/core/tile/layout.hpp>

ISOMEM_BEGIN_CORE

// Whose copies of `to` a store goes to: `count` members, cyclically from `first`. With no members,
// it goes to that address alone.
struct Receivers {
  const isomem_member* members;
  int size;
  int first;
  int count;

  ISOMEM_FN int64_t offset(int index) const {
    if (members == nullptr) return 0;
    return members[first + index < size ? first + index : first + index - size].heap_offset;
  }
};

// One thread's view of a tile call.
struct TileCall {
  ISOMEM_FN TileCall(Call call, int team_handle) : made(call), handle(team_handle) {}

  ColdCall made;
  int handle;
  Lanes lanes;
  Scratchpad<Diagnostic> diagnostic;
  TileMove whole;

  ISOMEM_FN Call call() const { return made; }
  ISOMEM_FN Diagnostic& fault() { return diagnostic.value; }
  ISOMEM_FN bool has_fault() const { return diagnostic.value.cause != 0; }
  ISOMEM_FN const isomem_team_state& team() const { return call().state.teams[handle]; }
  ISOMEM_FN bool is_scheduled() const { return team().algorithm == ISOMEM_ALGORITHM_SCHEDULED; }
  ISOMEM_FN int status() const {
    return has_fault() ? refuse(call(), lanes.rank == 0, diagnostic.value) : ISOMEM_OK;
  }

  // The first thing that every call does.
  template <class Group>
  ISOMEM_FN void enter(Group group) {
    group.sync();
    lanes = lanes_of(group);
    fault() = {0};
    whole.rows = 0;
  }

  ISOMEM_FN bool finds_team() {
    if (!find_team(call().state, handle).is_valid()) fault() = {ISOMEM_CAUSE_BAD_TEAM, handle};
    return !has_fault();
  }
};

// A call that moves data, and how far it has come.
struct TileWork : TileCall {
  // Indices within a piece have 32 bits.
  static constexpr uint32_t kMaxPieceBytes = 1 << 30;

  ISOMEM_FN TileWork(Call call, int team_handle, const TileArguments& arguments)
      : TileCall(call, team_handle), given(arguments) {}

  TileArguments given;
  Receivers receivers{nullptr, 1, 0, 1};
  int64_t store_offset = 0;  // The team's multicast offset if vectors are stored by it, or zero.
  int64_t load_offset = 0;   // Likewise for a reduction's loads.

  uint32_t most_bytes;
  bool is_wide;
  int64_t wide_begin;  // The bytes of each row that go as vectors.
  int64_t wide_end;
  int64_t next_row;
  int64_t next_byte;
  TileMove piece;
};

// Notes a fault unless the rows are symmetric, and else gives `pe`'s copy if that is mapped.
ISOMEM_COLD char* locate_rows(OnStack<TileWork> own_work, int argument, int pe) {
  limit_registers();
  TileWork& work = own_work;
  const Rows rows = argument == ISOMEM_ARGUMENT_DEST ? work.whole.written() : work.whole.read();
  const Symmetric operand{reinterpret_cast<const void*>(rows.start),
                          static_cast<size_t>(rows.span()), argument};
  if (is_in_heap(work.call().state, operand.address, operand.bytes)) {
    return locate(work.call(), operand, pe);
  }
  work.fault() = not_symmetric(operand);
  return nullptr;
}

// The team's multicast offset if it serves the rows, or zero.
ISOMEM_FN int64_t multicast_offset_for([[maybe_unused]] const TileWork& work,
                                       [[maybe_unused]] const Rows& rows) {
#ifdef ISOMEM_HAS_MULTIMEM
  const int64_t offset = work.team().multicast_offset;
  const auto* const start = reinterpret_cast<const void*>(rows.start);
  if (offset != 0 && is_bound(work.call().state, start, rows.span())) return offset;
#endif
  return 0;
}

// Each member starts with another, which spreads the load over the links.
ISOMEM_FN void store_to_members(TileWork& work, bool skips_own) {
  const isomem_team_state& team = work.team();
  work.receivers = {team.members, team.size, team.rank + 1, team.size - skips_own};
  work.store_offset = multicast_offset_for(work, work.whole.written());
}

// `most_bytes` is a multiple of a vector.
ISOMEM_FN void start_pieces(TileWork& work, uint32_t most_bytes = TileWork::kMaxPieceBytes) {
  work.most_bytes = most_bytes;
  work.next_row = work.next_byte = work.wide_begin = work.wide_end = 0;
  const TileMove& whole = work.whole;
  if (whole.rows == 0) return;
  constexpr int64_t kWide = sizeof(Vector);
  const uint64_t unlike = address_of(whole.to) ^ address_of(whole.from);
  if ((unlike | whole.to_pitch | whole.from_pitch) % kWide != 0) return;
  const auto head = static_cast<int64_t>(-address_of(whole.to) % kWide);
  if (whole.row_bytes < head + kWide) return;
  work.wide_begin = head;
  work.wide_end = head + (whole.row_bytes - head) / kWide * kWide;
}

// Sets `piece` and `is_wide`, or returns false at the end. It goes down one strip after another.
ISOMEM_COLD bool next_piece(OnStack<TileWork> own_work) {
  limit_registers();
  TileWork& work = own_work;
  const TileMove& whole = work.whole;
  const int64_t byte = work.next_byte;
  if (whole.rows == 0 || byte == whole.row_bytes) return false;
  work.is_wide = byte >= work.wide_begin && byte < work.wide_end;
  const int64_t end = byte < work.wide_begin ? work.wide_begin
                      : work.is_wide         ? work.wide_end
                                             : whole.row_bytes;
  const auto bytes = static_cast<uint32_t>(smaller<int64_t>(end - byte, work.most_bytes));
  const int64_t rows = smaller<int64_t>(whole.rows - work.next_row, work.most_bytes / bytes);
  work.piece = whole.part(work.next_row, rows, byte, bytes);
  work.next_row += rows;
  if (work.next_row == whole.rows) {
    work.next_row = 0;
    work.next_byte += bytes;
  }
  return true;
}

template <class Unit, uint32_t kDepth>
ISOMEM_FN void store_units(const TileWork& work, char* const (&to)[kDepth],
                           const Unit (&held)[kDepth]) {
#ifdef ISOMEM_HAS_MULTIMEM
  if constexpr (sizeof(Unit) == sizeof(Vector)) {
    if (const int64_t offset = work.store_offset; offset != 0) {
      ISOMEM_UNROLL
      for (uint32_t k = 0; k < kDepth; ++k) {
        if (to[k] != nullptr) store_to_all(reinterpret_cast<Unit*>(to[k] + offset), held[k]);
      }
      return;
    }
  }
#endif
  ISOMEM_NO_UNROLL
  for (int index = 0; index < work.receivers.count; ++index) {
    const int64_t offset = work.receivers.offset(index);
    if (offset == ISOMEM_UNMAPPED) continue;
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kDepth; ++k) {
      if (to[k] != nullptr) store_data(reinterpret_cast<Unit*>(displaced(to[k], offset)), held[k]);
    }
  }
}

// A multicast address is an alias, which syncs order only if a proxy fence lies between.
ISOMEM_FN void fence_multicast([[maybe_unused]] const TileWork& work) {
#ifdef ISOMEM_HAS_MULTIMEM
  if ((work.store_offset | work.load_offset) != 0) fence_aliases();
#endif
}

// Stores load(address, index) for each Unit of the piece, to the mapped receivers. A lane has
// kDepth loads in flight. The lane that reads a unit also writes it, so the piece may be in place.
template <class Unit, uint32_t kDepth, class Load>
ISOMEM_FN void move_piece(const TileWork& work, Load load) {
  const TileMove& piece = work.piece;
  const auto row_units = static_cast<uint32_t>(piece.row_bytes) / uint32_t{sizeof(Unit)};
  const uint32_t units = row_units * static_cast<uint32_t>(piece.rows);
  const uint32_t step = work.lanes.size;
  if constexpr (sizeof(Unit) == sizeof(Vector)) fence_multicast(work);
  ISOMEM_NO_UNROLL
  for (uint32_t first = work.lanes.rank; first < units; first += kDepth * step) {
    const TileMove now = piece;
    Unit held[kDepth] = {};
    char* to[kDepth] = {};
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kDepth; ++k) {
      const uint32_t index = first + k * step;
      if (index >= units) continue;
      const uint32_t row = index / row_units;
      const uint32_t byte = (index - row * row_units) * uint32_t{sizeof(Unit)};
      to[k] = now.to + row * now.to_pitch + byte;
      held[k] = load(reinterpret_cast<const Unit*>(now.from + row * now.from_pitch + byte), index);
    }
    store_units(work, to, held);
  }
  if constexpr (sizeof(Unit) == sizeof(Vector)) fence_multicast(work);
}

// Requests that lanes share, a row each. A get's `to` advances by `member_step` for each rank.
struct RowRequests {
  TileMove move;
  bool is_put;
  uint32_t member_step;
  int64_t row;  // This lane's next.
};

// Leaves `row` so that the lanes which had no row are the first for the next PE.
ISOMEM_COLD void request_rows(OnStack<const TileWork> own_work, OnStack<RowRequests> own_requests,
                              int pe) {
  limit_registers();
  const TileWork& work = own_work;
  RowRequests& requests = own_requests;
  const TileMove& move = requests.move;
  ISOMEM_NO_UNROLL
  for (; requests.row < move.rows; requests.row += work.lanes.size) {
    const char* const to = move.to + requests.row * move.to_pitch;
    const char* const from = move.from + requests.row * move.from_pitch;
    submit(work.call(),
           requests.is_put
               ? transfer_request(ISOMEM_REQUEST_PUT, false, pe, to, from, move.row_bytes)
               : transfer_request(ISOMEM_REQUEST_GET, false, pe, from, to, move.row_bytes));
  }
  requests.row -= move.rows;
}

// The same for every unmapped member.
ISOMEM_FN void request_from_members(const TileWork& work, RowRequests requests) {
  requests.row = work.lanes.rank;
  ISOMEM_NO_UNROLL
  for (int member = 0; member < work.team().size; ++member) {
    const isomem_member& record = work.team().members[member];
    if (record.heap_offset == ISOMEM_UNMAPPED) request_rows(work, requests, record.pe);
    requests.move.to += requests.member_step;
  }
}

ISOMEM_END_CORE
