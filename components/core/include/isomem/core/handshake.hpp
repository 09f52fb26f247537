// The sync of a mapped team: every member tells every other how many handshakes it has reached.
// The count has 64 bits and never wraps. A member can be one ahead, so waits are for "at least".
#pragma once

#include <isomem/core/group.hpp>
#include <isomem/core/team.hpp>

ISOMEM_BEGIN_CORE

// Releases what the lanes have seen, so they must have synchronised with the rest of their group.
ISOMEM_FN void announce(Lanes lanes, const Team& team, uint64_t count) {
  if (lanes.rank + 1 >= static_cast<uint32_t>(team.size)) return;
  fence_release();
  ISOMEM_NO_UNROLL
  for (int distance = lanes.rank + 1; distance < team.size; distance += lanes.size) {
    store_fenced(&team.scratch_of(team.after_me(distance), team.flag_from(team.rank))->handshakes,
                 count);
  }
}

// Acquires for these lanes; a sync passes that on to the rest of their group.
template <uint32_t kWidth>
ISOMEM_FN void await_members(Call call, Lanes lanes, const Team& team, uint64_t count) {
  if (lanes.rank + 1 >= static_cast<uint32_t>(team.size)) return;
  constexpr int kBatch =
      kWidth == 1 ? 4 : 1;  // A lone thread looks at this many flags in one trip to memory.
  int missing = 0;
  const auto all_have_come = [&] {
    missing = -1;
    ISOMEM_NO_UNROLL
    for (int first = lanes.rank + 1; first < team.size; first += kBatch * lanes.size) {
      uint64_t seen[kBatch];
      ISOMEM_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        const int distance = first + k * lanes.size;
        seen[k] = distance < team.size
                      ? load_polled(&team.flag_from(team.after_me(distance))->handshakes)
                      : count;
      }
      ISOMEM_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        if (seen[k] < count) missing = first + k * lanes.size;
      }
    }
    return missing < 0;
  };
  spin_until(call, all_have_come, [&] { return team.waiting_for(team.after_me(missing)); });
  acquire_polled();
}

// The group has synchronised before this, and has again after it.
template <class Group>
ISOMEM_FN void handshake(Call call, Group group, const Team& team) {
  const uint64_t count = team.counters().handshakes + 1;
  announce(lanes_of(group), team, count);
  group.sync();
  if (group.rank() == 0) team.counters().handshakes = count;
  await_members<Group::kWidth>(call, lanes_of(group), team, count);
  group.sync();
}

ISOMEM_END_CORE
