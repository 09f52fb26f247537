// Large collectives: data moves once, between users' buffers. One handshake before says that every
// member's buffers may be touched, and one after that nobody still touches them.
#pragma once

#include <isomem/core/collective/exchange.hpp>
#include <isomem/core/collective/handshake.hpp>
#include <isomem/core/collective/multicast.hpp>

ISOMEM_BEGIN_CORE

struct LocalCopy {
  char* to;
  const char* from;
  size_t bytes;
};

// When dest is source, this PE's own slice is moved so that no peer's access meets it.
// A broadcast's private source goes to dest, where peers can read it.
ISOMEM_FN LocalCopy copy_before(const isomem_state& state, const Team& team, const Collective& c) {
  if (c.kind == Kind::kBroadcast && c.root == team.rank &&
      address_of(c.source) - address_of(state.heap_base) >= state.heap_span) {
    return {c.dest, c.source, c.bytes};
  }
  const bool collects = c.dest_is_sliced() && !c.source_is_sliced() && c.receives(team.rank);
  if (collects && c.dest == c.source) return {c.dest + team.rank * c.bytes, c.source, c.bytes};
  return {c.dest, c.dest, 0};  // The compiler would load a constant from global memory.
}

ISOMEM_FN LocalCopy copy_after(const Team& team, const Collective& c) {
  const bool scatters = c.source_is_sliced() && !c.dest_is_sliced() && c.sends(team.rank);
  if (scatters && c.dest == c.source) return {c.dest, c.source + team.rank * c.bytes, c.bytes};
  return {c.dest, c.dest, 0};
}

// The collective that runs between those two copies.
ISOMEM_FN Collective between(LocalCopy before, Collective c, LocalCopy after) {
  if (before.bytes != 0) c.source = before.to;
  if (after.bytes != 0) c.dest = const_cast<char*>(after.from);
  return c;
}

// Only the root knows its buffer, so it tells the members before its first handshake. A member's
// note comes from the lane that then announces to it, so no sync is needed between the two.
ISOMEM_FN void note_root_buffer(const isomem_state& state, Lanes lanes, const Team& team,
                                const Collective& c) {
  if (!c.has_root() || c.root != team.rank) return;
  const int64_t offset = (c.only_root_sends() ? c.source : c.dest) - state.heap_base;
  ISOMEM_NO_UNROLL
  for (int member = lanes.rank; member < team.size; member += lanes.size) {
    store_relaxed(&team.scratch_of(member, team.flag_from(team.rank))->note, offset);
  }
}

template <uint32_t kWidth>
ISOMEM_FN void move_rooted(const isomem_state& state, Lanes lanes, const Team& team,
                           const Collective& c) {
  const char* own = c.only_root_sends() ? c.source : c.dest;
  if (c.root != team.rank) own = state.heap_base + load_relaxed(&team.flag_from(c.root)->note);
  const size_t slice = c.kind == Kind::kBroadcast ? 0 : team.rank * c.bytes;
  char* at_root = team.buffer_of(c.root, own + slice);
  copy<kWidth>(lanes, c.only_root_sends() ? c.dest : at_root,
               c.only_root_sends() ? at_root : c.source, c.bytes);
}

// Members' copies of one buffer, as a reducer's inputs or outputs.
struct MemberBuffers {
  const Team& team;
  const char* own;
  int count;
  bool from_own;  // Else in rank order.

  ISOMEM_FN char* operator[](int index) const {
    return team.buffer_of(from_own ? team.after_me(index) : index, own);
  }
  ISOMEM_FN uint64_t bits_unlike(uint64_t address) const { return address_of(own) ^ address; }
};

// Each element is combined once, by one member, so all get the same bits. The order is that of the
// ranks, unless a switch does it.
template <class Reducer>
ISOMEM_FN void move_reduced(const isomem_state& state, Lanes lanes, const Team& team,
                            const Collective& c, const Reducer& reducer) {
  const bool to_all = c.kind == Kind::kReduce;
  size_t begin = team.rank * c.bytes;
  size_t bytes = c.bytes;
  if (to_all) {
    const size_t grain = 32 * reducer.element_bytes();
    const size_t slice = (c.bytes / grain / team.size + 1) * grain;
    begin = smaller(team.rank * slice, c.bytes);
    bytes = smaller(slice, c.bytes - begin);
  }
  char* to = c.dest + (to_all ? begin : 0);
  const char* from = c.source + begin;
  const size_t done =
      team.multicast_offset != 0
          ? reduce_by_multicast(state, lanes, team, {to, from, bytes, to_all}, reducer)
          : 0;
  reducer.fold(lanes, MemberBuffers{team, from + done, team.size, false},
               MemberBuffers{team, to + done, to_all ? team.size : 1, true}, bytes - done);
}

// These lanes' share of the work between the handshakes.
template <uint32_t kWidth = kWarpLanes, class Reducer>
ISOMEM_FN void move_direct(const isomem_state& state, Lanes lanes, const Team& team,
                           const Collective& c, const Reducer& reducer) {
  if constexpr (Reducer::kReduces) {
    move_reduced(state, lanes, team, c, reducer);
  } else if (team.multicast_offset != 0 && spread_by_multicast(state, lanes, team, c)) {
    return;
  } else if (c.has_root()) {
    move_rooted<kWidth>(state, lanes, team, c);
  } else {
    move_unrooted<kWidth>(lanes, team, c);
  }
}

// The group has synchronised before this, and has again after it.
template <class Group, class Reducer>
ISOMEM_FN void run_direct(Call call, Group group, const Team& team, const Collective& given,
                          uint32_t tag, const Reducer& reducer) {
  const Lanes lanes = fresh_lanes_of(group);
  const LocalCopy before = copy_before(call.state, team, given);
  const LocalCopy after = copy_after(team, given);
  const Collective c = between(before, given, after);
  if (before.bytes != 0) {
    copy_plainly(lanes, before.to, before.from, before.bytes);
    group.sync();
  }
  note_root_buffer(call.state, lanes, team, c);
  // A loop, so that the handshake is compiled once.
  ISOMEM_NO_UNROLL
  for (int moves_left = opaque(1);; --moves_left) {
    handshake(call, group, found_again(call, team), tag);
    if (moves_left == 0) break;
    tag = 0;  // The members agree, so no register need keep it.
    move_direct<Group::kWidth>(call.state, fresh_lanes_of(group), found_again(call, team), c,
                               reducer);
    group.sync();
  }
  if (after.bytes != 0) {
    copy_plainly(fresh_lanes_of(group), after.to, after.from, after.bytes);
    group.sync();
  }
}

ISOMEM_END_CORE
