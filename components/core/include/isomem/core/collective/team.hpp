// A team as the algorithms see it: its members' buffers and scratch.
#pragma once

#include <isomem/core/rma/route.hpp>

ISOMEM_BEGIN_CORE

// A copy of the team's record, so that it stays in registers.
struct Team : isomem_team_state {
  int handle;

  ISOMEM_FN bool is_valid() const { return size != 0; }
  ISOMEM_FN bool is_scheduled() const { return algorithm == ISOMEM_ALGORITHM_SCHEDULED; }
  ISOMEM_FN const isomem_member& record_of(int member) const {
    assume_global(members);
    return members[member];
  }
  ISOMEM_FN int pe_of(int member) const { return record_of(member).pe; }

  // The member `distance` places after this one. Walking by it spreads the load over the links.
  ISOMEM_FN int after_me(int distance) const {
    return rank + distance < size ? rank + distance : rank + distance - size;
  }

  // The rest is for teams that are not scheduled.

  ISOMEM_FN char* buffer_of(int member, const void* own) const {
    return copy_at(own, record_of(member).heap_offset);
  }

  template <class T>
  ISOMEM_FN T* scratch_of(int member, T* own) const {
    return displaced(own, record_of(member).scratch_offset);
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
    return displaced(reinterpret_cast<Vector*>(flag_from(size)), index * inbox_bytes);
  }

  // It reads the team's record again, so that no register holds a part of it for this alone.
  ISOMEM_FN Diagnostic waiting_for(const Call& call, int member) const {
    const uint32_t late = opaque(handle);
    return {ISOMEM_CAUSE_WAITING_MEMBER, late, call.state.teams[late].members[member].pe};
  }
};

ISOMEM_FN isomem_team_counters& counters_of(Call call, int handle) {
  return Team{call.state.teams[handle], handle}.counters();
}

// For a count that only the team's current call writes. On the GPU it stays in the first-level
// cache; on the CPU a second thread that calls at once must be able to read it before it is
// refused.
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

// The count of calls begun has 31 bits.
ISOMEM_FN uint32_t calls_open(uint32_t begun, uint64_t ended) {
  return (begun - static_cast<uint32_t>(ended)) & 0x7fffffff;
}

// Not valid if this PE has no such team.
ISOMEM_FN Team find_team(const isomem_state& state, int handle) {
  if (handle == 0) return {state.world, handle};
  if (static_cast<uint32_t>(handle) < state.team_capacity) return {state.teams[handle], handle};
  return {{}, handle};
}

// Reading a team again, after a cold call or a long loop, saves keeping it in registers till then.
ISOMEM_FN Team found_again(Call call, const Team& team) {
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
