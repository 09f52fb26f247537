// Where a team's scratch lies in a side's pool, and what a mapped team keeps in it.
#pragma once

#include <isomem/component/team.h>

#include <algorithm>

namespace isomem::team {

// Two handles name no team. One gives its slot to the mailboxes, and the other takes no room.
inline constexpr int32_t kMailboxSlot = ISOMEM_TEAM_SAME_NODE_RANK + 1;
inline constexpr int32_t kUnusedSlot = kMailboxSlot + 1;

// Slots are of one size, so a team's handle gives the same offset on all its members.
struct ScratchLayout {
  uint64_t step_bytes;
  uint64_t slot_bytes;

  // A schedule's bandwidth grows with its scratch, so a job that has any gets five slots to a step
  // of 2 MiB, not eight. The built-in teams and the mailboxes take eight slots.
  static uint64_t slot_bytes_for(int32_t pes, bool has_schedules) {
    constexpr uint64_t kPageBytes = 4096;
    constexpr uint64_t kBytesAMember = 128;
    const uint64_t least = has_schedules ? 408 << 10 : 256 << 10;
    return std::max(least, (kBytesAMember * pes + kPageBytes - 1) / kPageBytes * kPageBytes);
  }

  uint64_t slots_a_step() const { return step_bytes / slot_bytes; }
  static uint64_t place_of(int32_t slot) { return slot > kUnusedSlot ? slot - 1 : slot; }
  uint64_t step_of(int32_t slot) const { return place_of(slot) / slots_a_step(); }
  uint64_t offset_of(int32_t slot) const {
    return step_of(slot) * step_bytes + place_of(slot) % slots_a_step() * slot_bytes;
  }
};

inline uint64_t mapped_scratch_bytes(uint64_t members, uint64_t inbox_bytes) {
  return sizeof(isomem_team_counters) + members * (sizeof(isomem_team_flag) + 2 * inbox_bytes);
}

// The largest inbox of at most `wanted` bytes with which the team's scratch fits in `budget`.
inline uint32_t inbox_bytes_within(uint64_t members, uint64_t wanted, uint64_t budget) {
  constexpr uint64_t kUnit = 64;
  const uint64_t spare = budget - std::min(budget, mapped_scratch_bytes(members, 0));
  return static_cast<uint32_t>(std::clamp(spare / (2 * members) / kUnit * kUnit, kUnit, wanted));
}

}  // namespace isomem::team
