// Cuts a tile into pieces that each have one access width, and moves them by load and store or by
// requests to the network.
//
// A cold function's registers are added to those that its callers keep live. So a call's state is
// in one struct on the stack, and only the loops over 16-byte vectors are inlined.
#pragma once

#include <isomem/core/collective/multicast.hpp>
#include <isomem/core/tile/layout.hpp>

ISOMEM_BEGIN_CORE

// The members whose copies a store goes to: `count` of them, cyclically from `first`. If `members`
// is null, the store goes only to the given address.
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

// The state that every tile call has, for one thread.
struct TileCall {
  ISOMEM_FN TileCall(Call call, int team_handle) : made(call), handle(team_handle) {}

  ColdCall made;
  int handle;
  Lanes lanes;
  Uninitialized<Diagnostic> diagnostic;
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

// The state of a tile call that moves data.
struct TileWork : TileCall {
  // Indices within a piece have 32 bits.
  static constexpr uint32_t kMaxPieceBytes = 1 << 30;

  ISOMEM_FN TileWork(Call call, int team_handle, const TileArguments& arguments)
      : TileCall(call, team_handle), given(arguments) {}

  TileArguments given;
  Receivers receivers{nullptr, 1, 0, 1};
  int64_t store_offset = 0;  // The team's multicast offset if vectors are stored by it, or zero.
  int64_t load_offset = 0;   // Likewise for a reduction's loads.

  uint32_t max_bytes;
  bool is_wide;
  int64_t wide_begin;  // The range of bytes in each row that is moved as 16-byte vectors.
  int64_t wide_end;
  int64_t next_row;
  int64_t next_byte;
  TileMove piece;
};

// Sets the call's fault if the rows are not symmetric. Otherwise returns `pe`'s copy of them, or
// null if that PE is not mapped.
ISOMEM_COLD char* locate_rows(OnStack<TileWork> stacked_work, int argument, int pe) {
  limit_registers();
  TileWork& work = stacked_work;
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

// Each member starts with the next rank, so that they do not all use the same link at once.
ISOMEM_FN void store_to_members(TileWork& work, bool skips_own = false) {
  const isomem_team_state& team = work.team();
  work.receivers = {team.members, team.size, team.rank + 1, team.size - skips_own};
  work.store_offset = multicast_offset_for(work, work.whole.written());
}

// Splits the rows into a narrow head, a body of aligned vectors and a narrow tail. `max_bytes` is a
// multiple of 16.
ISOMEM_FN void start_pieces(TileWork& work, uint32_t max_bytes = TileWork::kMaxPieceBytes) {
  work.max_bytes = max_bytes;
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

// Sets `piece` and `is_wide`, or returns false at the end. It finishes a strip of columns, over all
// rows, before it begins the next.
ISOMEM_COLD bool next_piece(OnStack<TileWork> stacked_work) {
  limit_registers();
  TileWork& work = stacked_work;
  const TileMove& whole = work.whole;
  const int64_t byte = work.next_byte;
  if (whole.rows == 0 || byte == whole.row_bytes) return false;
  work.is_wide = byte >= work.wide_begin && byte < work.wide_end;
  const int64_t end = byte < work.wide_begin ? work.wide_begin
                      : work.is_wide         ? work.wide_end
                                             : whole.row_bytes;
  const auto bytes = static_cast<uint32_t>(smaller<int64_t>(end - byte, work.max_bytes));
  const int64_t rows = smaller<int64_t>(whole.rows - work.next_row, work.max_bytes / bytes);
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
      if (to[k] != nullptr) store_data(reinterpret_cast<Unit*>(offset_by(to[k], offset)), held[k]);
    }
  }
}

// A multicast address is an alias, so barriers order its accesses only across a fence.proxy.alias.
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

// Network requests, one for each row, which the lanes share. For gets from several members, `to`
// advances by `member_step` for each rank.
struct RowRequests {
  TileMove move;
  bool is_put;
  uint32_t member_step;
  int64_t row;  // This lane's next.
};

// Leaves `row` so that the next PE's rows begin at the first lane that had one row fewer.
ISOMEM_COLD void request_rows(OnStack<const TileWork> stacked_work,
                              OnStack<RowRequests> stacked_requests, int pe) {
  limit_registers();
  const TileWork& work = stacked_work;
  RowRequests& requests = stacked_requests;
  const TileMove& move = requests.move;
  ISOMEM_NO_UNROLL
  for (; requests.row < move.rows; requests.row += work.lanes.size) {
    const char* const to = move.to + requests.row * move.to_pitch;
    const char* const from = move.from + requests.row * move.from_pitch;
    submit(work.call(),
           requests.is_put
               ? transfer_request(ISOMEM_REQUEST_PUT, kNonBlocking, pe, to, from, move.row_bytes)
               : transfer_request(ISOMEM_REQUEST_GET, kNonBlocking, pe, from, to, move.row_bytes));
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
