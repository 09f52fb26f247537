// A team as the algorithms see it: its members' buffers and scratch.
#pragma once

#include <isomem/core/rma/route.hpp>

ISOMEM_BEGIN_CORE

// A copy of the team's record, so that its fields can stay in registers.
struct Team : isomem_team_state {
  int handle;

  ISOMEM_FN bool is_valid() const { return size != 0; }
  ISOMEM_FN bool is_scheduled() const { return algorithm == ISOMEM_ALGORITHM_SCHEDULED; }
  ISOMEM_FN const isomem_member& record_of(int member) const {
    assume_global(members);
    return members[member];
  }
  ISOMEM_FN int pe_of(int member) const { return record_of(member).pe; }

  // The member `distance` ranks after this one, cyclically. When each member visits its peers in
  // this order, they do not all use the same link at once.
  ISOMEM_FN int after_me(int distance) const {
    return rank + distance < size ? rank + distance : rank + distance - size;
  }

  // The functions below are only for mapped teams, whose members all reach each other by load and
  // store. A scheduled team's scratch has another layout.

  ISOMEM_FN char* buffer_of(int member, const void* own) const {
    return copy_at(own, record_of(member).heap_offset);
  }

  template <class T>
  ISOMEM_FN T* scratch_of(int member, T* own) const {
    return offset_by(own, record_of(member).scratch_offset);
  }

  ISOMEM_FN isomem_team_counters& counters() const {
    assume_global(scratch);
    return *reinterpret_cast<isomem_team_counters*>(scratch);
  }

  // What `member` writes in this PE's scratch.
  ISOMEM_FN isomem_team_flag* flag_from(int member) const {
    return reinterpret_cast<isomem_team_flag*>(scratch + sizeof(isomem_team_counters)) + member;
  }
  ISOMEM_FN uint32_t inbox_lines() const { return inbox_bytes / sizeof(Vector); }
  ISOMEM_FN Vector* inbox_from(int member, uint32_t round) const {
    const uint32_t index = round % 2 * size + member;
    return offset_by(reinterpret_cast<Vector*>(flag_from(size)), index * inbox_bytes);
  }

  // Reloads the team's record, so that no register holds a field only for this report.
  ISOMEM_FN Diagnostic waiting_for(const Call& call, int member) const {
    const uint32_t late = opaque(handle);
    return {ISOMEM_CAUSE_WAITING_MEMBER, late, call.state.teams[late].members[member].pe};
  }
};

ISOMEM_FN isomem_team_counters& counters_of(Call call, int handle) {
  return Team{call.state.teams[handle], handle}.counters();
}

// Reads a counter that only the team's current call writes. A kernel uses a plain load, which can
// hit L1. The CPU uses an atomic one, because a second thread that wrongly calls at the same time
// reads it before that error is found.
template <class Word>
ISOMEM_FN Word load_count(const Word* count) {
  return ISOMEM_ON_GPU ? *count : load_acquire(count);
}

template <class Word>
ISOMEM_FN void store_count(Word* count, Word value) {
  if (ISOMEM_ON_GPU) {
    *count = value;
  } else {
    store_release(count, value);
  }
}

// The difference of the two counters, of which `begun` has 31 bits.
ISOMEM_FN uint32_t calls_in_progress(uint32_t begun, uint64_t ended) {
  return (begun - static_cast<uint32_t>(ended)) & 0x7fffffff;
}

// The result is not valid if this PE has no team with that handle.
ISOMEM_FN Team find_team(const isomem_state& state, int handle) {
  if (handle == 0) return {state.world, handle};
  if (static_cast<uint32_t>(handle) < state.team_capacity) return {state.teams[handle], handle};
  return {{}, handle};
}

// Reloading the team after a cold call or a long loop is cheaper than keeping it in registers.
ISOMEM_FN Team reload_team(Call call, const Team& team) {
  return find_team(call.state, team.handle);
}

// The rank in `to` of member `member` of `from`, or -1.
ISOMEM_FN int translate_member(const Team& from, int member, const Team& to) {
  if (member < 0 || member >= from.size || !to.is_valid()) return -1;
  const int pe = from.pe_of(member);
  // Most teams are evenly spaced, so a guess saves the search.
  const int spacing = to.size > 1 ? to.pe_of(1) - to.pe_of(0) : 1;
  const int guess = (pe - to.pe_of(0)) / spacing;
  if (guess >= 0 && guess < to.size && to.pe_of(guess) == pe) return guess;
  for (int rank = 0; rank < to.size; ++rank) {
    if (to.pe_of(rank) == pe) return rank;
  }
  return -1;
}

ISOMEM_END_CORE
