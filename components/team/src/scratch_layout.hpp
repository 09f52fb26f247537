// Where each team's slot lies in a scratch pool, and how a team of mapped PEs divides its slot.
#pragma once

#include <isomem/component/team.h>

#include <algorithm>

namespace isomem::team {

// Handles 4 and 5 are not teams. The rendezvous uses the slot of the first; the second has none.
inline constexpr int32_t kRendezvousSlot = ISOMEM_TEAM_SAME_NODE_RANK + 1;
inline constexpr int32_t kUnusedSlot = kRendezvousSlot + 1;

// All slots have the same size, so a handle gives the same offset on all members. The pool is
// committed in steps, and a slot never crosses a step's boundary.
struct ScratchLayout {
  uint64_t step_bytes;
  uint64_t slot_bytes;

  static uint64_t slot_bytes_for(int32_t pes) {
    constexpr uint64_t kPageBytes = 4096;
    constexpr uint64_t kBytesPerMember = 128;
    constexpr uint64_t kLeastBytes = 256 << 10;
    return std::max(kLeastBytes,
                    (kBytesPerMember * pes + kPageBytes - 1) / kPageBytes * kPageBytes);
  }

  // The first step holds the eight slots of the built-in teams and the rendezvous.
  static constexpr uint64_t kSlotsPerStep = 8;

  // A GPU's slot has two sets of inboxes for the 512 KiB that a stream call may send as LL lines.
  static ScratchLayout for_job(int32_t pes, int32_t processor) {
    constexpr uint64_t kUnit = 2 << 20;
    constexpr uint64_t kLeastGpuBytes = 2304 << 10;
    const uint64_t slot_bytes =
        std::max(slot_bytes_for(pes), processor == ISOMEM_MEMORY_DEVICE ? kLeastGpuBytes : 0);
    return {(kSlotsPerStep * slot_bytes + kUnit - 1) / kUnit * kUnit, slot_bytes};
  }

  // The slots share all of a step.
  static ScratchLayout for_pool(uint64_t step_bytes, uint64_t least_slot_bytes) {
    return {step_bytes, std::max(least_slot_bytes, step_bytes / kSlotsPerStep)};
  }

  uint64_t slots_per_step() const { return step_bytes / slot_bytes; }
  static uint64_t index_of(int32_t slot) { return slot > kUnusedSlot ? slot - 1 : slot; }
  uint64_t step_of(int32_t slot) const { return index_of(slot) / slots_per_step(); }
  uint64_t offset_of(int32_t slot) const {
    return step_of(slot) * step_bytes + index_of(slot) % slots_per_step() * slot_bytes;
  }
};

// The same for the pool of network buffers. The built-in teams that span the network share its
// first step, since each step costs init an exchange. Only the first slots have full buffers, since
// hundreds of them would take gigabytes.
struct BufferLayout {
  static constexpr int32_t kFullSlots = 32;
  // Usually only the world and the PEs of equal node rank span the network. For the CPUs of a
  // multi-node NVLink domain, ISOMEM_TEAM_SHARED and the teams with its members do too.
  static constexpr uint64_t kNarrowStep = 2;
  static constexpr uint64_t kWideStep = 8;

  uint64_t buffer_bytes;
  uint64_t small_buffer_bytes;
  uint64_t buffers_per_step = kNarrowStep;

  uint64_t bytes_of(int32_t slot) const {
    return slot < kFullSlots ? buffer_bytes : small_buffer_bytes;
  }
  uint64_t step_bytes() const {
    return std::max<uint64_t>(buffers_per_step * buffer_bytes, 2 << 20);
  }
  uint64_t step_of(int32_t slot) const { return offset_of(slot) / step_bytes(); }
  uint64_t offset_of(int32_t slot) const {
    if (slot >= kFullSlots) return kFullSlots * buffer_bytes + (slot - kFullSlots) * bytes_of(slot);
    switch (slot) {
      case ISOMEM_TEAM_SAME_NODE_RANK: return buffer_bytes * ISOMEM_TEAM_SHARED;
      case ISOMEM_TEAM_SHARED: return buffer_bytes * ISOMEM_TEAM_SAME_NODE_RANK;
      case ISOMEM_TEAM_FABRIC_MULTICAST:
        return buffer_bytes * kRendezvousSlot;  // The rendezvous needs no buffer.
      default: return buffer_bytes * slot;
    }
  }
};

inline uint64_t mapped_scratch_bytes(uint64_t members, uint64_t inbox_bytes) {
  return sizeof(isomem_team_counters) + members * (sizeof(isomem_team_flag) + 2 * inbox_bytes);
}

// An inbox receives one member's data in the packed (one-shot, LL) algorithm. This returns the
// largest one of at most `wanted` bytes with which the team's scratch fits in `budget`.
inline uint32_t inbox_bytes_within(uint64_t members, uint64_t wanted, uint64_t budget) {
  constexpr uint64_t kUnit = 64;
  const uint64_t spare = budget - std::min(budget, mapped_scratch_bytes(members, 0));
  return static_cast<uint32_t>(std::clamp(spare / (2 * members) / kUnit * kUnit, kUnit, wanted));
}

}  // namespace isomem::team
