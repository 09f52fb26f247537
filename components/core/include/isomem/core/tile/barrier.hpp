// The barrier of tile collectives, which also exchanges the members' status and source tiles.
//
// Members may pass different tiles and roots, so none can check another's arguments. A member whose
// own arguments are invalid tells all the others, and still enters the barrier. The exchanged
// values are double-buffered by `tile_parity`, since a member can be one barrier ahead.
#pragma once

#include <isomem/core/collective/collective.hpp>
#include <isomem/core/tile/pieces.hpp>

ISOMEM_BEGIN_CORE

ISOMEM_FN isomem_team_counters& counters_of(const TileCall& work) {
  return *reinterpret_cast<isomem_team_counters*>(work.team().scratch);
}

// Its callers are inlined, because without -rdc each further level of calls adds to a kernel's
// registers.
template <class Group>
ISOMEM_COLD void tile_barrier(Group group, OnStack<const TileCall> stacked_work) {
  limit_registers();
  const TileCall& work = stacked_work;
  synchronize(work.call(), group, find_team(work.call().state, work.handle), kBarrier,
              ISOMEM_KIND_TILE);
}

ISOMEM_COLD void send_refusal(OnStack<const TileCall> stacked_work, uint64_t* refusal) {
  limit_registers();
  const TileCall& work = stacked_work;
  ISOMEM_NO_UNROLL
  for (int member = work.lanes.rank; member < work.team().size; member += work.lanes.size) {
    const isomem_member& record = work.team().members[member];
    const uint64_t who = work.call().state.my_pe + 1;
    if (record.scratch_offset != ISOMEM_UNMAPPED) {
      store_relaxed(offset_by(refusal, record.scratch_offset), who);
    } else {
      submit(work.call(),
             word_request(ISOMEM_REQUEST_PUT_VALUE, 0, record.pe, {refusal, sizeof who, 0}, who));
    }
  }
}

// The rows that this member reads from every member's source, as offsets in the heap. The lowest
// bit of `count` is set if it also writes them.
ISOMEM_FN Rows published_source(const TileCall& work) {
  if (work.whole.rows == 0) return {0, 0, 0, 0};
  Rows rows = work.whole.read();
  rows.start -= static_cast<int64_t>(address_of(work.call().state.heap_base));
  rows.count = 2 * rows.count + work.whole.is_in_place();
  return rows;
}

// Afterwards either every member has a fault, or none has. Returns the barrier's parity, 0 or 1.
template <class Group>
ISOMEM_FN uint32_t barrier_with_status(Group group, TileCall& work) {
  const uint32_t parity = load_relaxed(&counters_of(work).tile_parity);
  if (work.lanes.rank == 0) {
    isomem_team_counters& counters = counters_of(work);
    const Rows rows = published_source(work);
    store_relaxed(&counters.tile_sources[parity][0], rows.start);
    store_relaxed(&counters.tile_sources[parity][1], rows.pitch);
    store_relaxed(&counters.tile_sources[parity][2], rows.bytes);
    store_relaxed(&counters.tile_sources[parity][3], rows.count);
    store_relaxed(&counters.tile_refusals[1 - parity], uint64_t{0});
    store_relaxed(&counters.tile_sources_differ, 0U);
    store_relaxed(&counters.tile_overlapping_pe, 0U);
  }
  if (work.has_fault()) send_refusal(work, &counters_of(work).tile_refusals[parity]);
  tile_barrier(group, work);
  if (work.lanes.rank == 0) store_relaxed(&counters_of(work).tile_parity, 1 - parity);
  const auto who = static_cast<int64_t>(load_relaxed(&counters_of(work).tile_refusals[parity]));
  if (who != 0 && !work.has_fault())
    work.fault() = {ISOMEM_CAUSE_TILE_REFUSED, work.handle, who - 1};
  return parity;
}

// Compares this member's source tile with the other members'. The lanes share the members, and
// leave the outcome in `tile_sources_differ` and `tile_overlapping_pe`.
ISOMEM_COLD void compare_sources(OnStack<const TileCall> stacked_work, uint32_t parity) {
  limit_registers();
  const TileCall& work = stacked_work;
  ISOMEM_NO_UNROLL
  for (int member = work.lanes.rank; member < work.team().size; member += work.lanes.size) {
    if (member == work.team().rank) continue;
    const isomem_member& record = work.team().members[member];
    const int64_t* shown = counters_of(work).tile_sources[parity];
    Rows theirs{};
    if (record.scratch_offset != ISOMEM_UNMAPPED) {
      shown = offset_by(shown, record.scratch_offset);
      theirs = {load_relaxed(shown), load_relaxed(shown + 1), load_relaxed(shown + 2),
                load_relaxed(shown + 3)};
    } else {
      submit(work.call(), transfer_request(ISOMEM_REQUEST_GET, kBlocking, record.pe, shown, &theirs,
                                           sizeof theirs));
    }
    compiler_barrier();
    Rows mine = published_source(work);
    if (theirs.start != mine.start || theirs.pitch != mine.pitch || theirs.bytes != mine.bytes ||
        theirs.count != mine.count) {
      store_relaxed(&counters_of(work).tile_sources_differ, 1U);
    }
    mine.count /= 2;
    theirs.count /= 2;
    if (overlap(mine, theirs)) {
      store_relaxed(&counters_of(work).tile_overlapping_pe,
                    static_cast<uint32_t>(work.team().members[member].pe + 1));
    }
  }
}

// Waits for earlier tile collectives. A pull-based one was complete when it returned, so waiting
// for it touches no scratch. That matters because programs call this from every thread of a block.
template <class Group>
ISOMEM_FN int await_tiles(Call call, Group group, int team, uint64_t flag, bool pushes) {
  if (!pushes && flag == 0 && find_team(call.state, team).is_valid()) {
    group.sync();
    return ISOMEM_OK;
  }
  TileCall work(call, team);
  work.enter(group);
  if (!work.finds_team()) return work.status();
  if (flag != 0) work.fault() = {ISOMEM_CAUSE_TILE_FLAG, static_cast<int64_t>(flag)};
  if (pushes) barrier_with_status(group, work);
  group.sync();
  return work.status();
}

ISOMEM_END_CORE
