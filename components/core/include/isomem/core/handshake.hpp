// The sync of a mapped team: every member tells all, itself too, how many handshakes it has
// reached. The count has 64 bits and never wraps. A member can be one ahead, so waits are for "at
// least".
#pragma once

#include <isomem/core/group.hpp>
#include <isomem/core/team.hpp>

ISOMEM_BEGIN_CORE

// Releases what the lanes have seen, so they must have synchronised with the rest of their group.
ISOMEM_FN void announce(Lanes lanes, const Team& team, uint64_t count) {
  uint32_t member = lanes.rank;
  if (member >= static_cast<uint32_t>(team.size)) return;
  uint64_t* const own = &team.flag_from(team.rank)->handshakes;
  uint64_t* flag = team.scratch_of(member, own);  // Looked up while the fence takes its time.
  fence_release();
  ISOMEM_NO_UNROLL
  while (true) {
    store_fenced(flag, count);
    if ((member += lanes.size) >= static_cast<uint32_t>(team.size)) return;
    flag = team.scratch_of(member, own);
  }
}

// Acquires for these lanes; a sync passes that on to the rest of their group.
template <uint32_t kWidth>
ISOMEM_FN void await_members(Call call, Lanes lanes, const Team& team, uint64_t count) {
  // A lone thread looks at several flags in one trip to memory.
  constexpr uint32_t kBatch = kWidth == 1 ? 4 : 1;
  const auto last = static_cast<uint32_t>(team.size - 1);
  ISOMEM_NO_UNROLL
  for (uint32_t first = lanes.rank * kBatch; first <= last; first += lanes.size * kBatch) {
    uint32_t missing = 0;
    const auto all_have_come = [&] {
      uint64_t seen[kBatch];
      ISOMEM_UNROLL
      for (uint32_t k = 0; k < kBatch; ++k) {
        seen[k] =
            load_polled(&team.flag_from(k == 0 ? first : smaller(first + k, last))->handshakes);
      }
      missing = kBatch;
      ISOMEM_UNROLL
      for (uint32_t k = kBatch; k-- > 0;) missing = seen[k] < count ? k : missing;
      return missing == kBatch;
    };
    spin_until(call, all_have_come,
               [&] { return team.waiting_for(smaller(first + missing, last)); });
    acquire_polled();
  }
}

// The group has synchronised before this, and has again after it.
template <class Group>
ISOMEM_FN void handshake(Call call, Group group, const Team& team) {
  const uint64_t count = team.counters().handshakes + 1;
  announce(fresh_lanes_of(group), team, count);
  group.sync();
  if (group.rank() == 0) team.counters().handshakes = count;
  await_members<Group::kWidth>(call, fresh_lanes_of(group), team, count);
  group.sync();
}

ISOMEM_END_CORE
