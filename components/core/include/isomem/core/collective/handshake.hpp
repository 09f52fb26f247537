// The handshake is the barrier of a mapped team. Each member stores a flag to every member, itself
// included, and waits for a flag from each. A flag holds the number of handshakes that its sender
// has reached, and the call's tag. Members are never more than one handshake apart, so that number
// may wrap.
#pragma once

#include <isomem/core/collective/mismatch.hpp>
#include <isomem/core/platform/group.hpp>

ISOMEM_BEGIN_CORE

// How many members' flags a lane has in flight at once. Larger groups use one lane for each member.
template <uint32_t kWidth>
inline constexpr uint32_t kMembersPerBatch = ISOMEM_ON_GPU&& kWidth == 1 ? 8 : 1;

ISOMEM_FN uint64_t handshake_flag(uint64_t count, uint32_t tag) { return count << 32 | tag; }

// A member that is one handshake ahead has already accepted this member's tag, so it counts too.
ISOMEM_FN bool has_arrived(uint64_t theirs, uint64_t flag) {
  const auto lead = static_cast<int32_t>((theirs >> 32) - (flag >> 32));
  return (theirs == flag) | (lead > 0);
}

// Sends the flag to every member, after a release fence. The lanes must have synchronised with the
// rest of their group, so that the fence covers its writes too. `make_flag` is called inside the
// loop so that its loads overlap those of the members' addresses.
template <uint32_t kWidth, class MakeFlag>
ISOMEM_FN void signal_members(Lanes lanes, const Team& team, MakeFlag make_flag) {
  constexpr uint32_t kBatch = kMembersPerBatch<kWidth>;
  const auto last = static_cast<uint32_t>(team.size - 1);
  uint64_t* const own = &team.flag_from(team.rank)->handshakes;
  ISOMEM_NO_UNROLL
  for (uint32_t first = lanes.rank * kBatch; first <= last; first += lanes.size * kBatch) {
    const uint64_t flag = make_flag();
    uint64_t* flags[kBatch];
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kBatch; ++k) flags[k] = team.scratch_of(smaller(first + k, last), own);
    if (first == lanes.rank * kBatch) fence_release();
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kBatch; ++k) {
      if (first + k <= last) store_after_fence(flags[k], flag);
    }
  }
}

enum class OnLongWait : bool { kOnlyReport, kCompareCalls };

// Waits for every member's flag and acquires it. A later sync extends that to the rest of the
// group. Only lanes that have synchronised with store_signature may compare calls.
template <uint32_t kWidth>
ISOMEM_FN void await_members(Call call, Lanes lanes, const Team& team, uint64_t flag,
                             OnLongWait on_long_wait = OnLongWait::kCompareCalls) {
  constexpr uint32_t kBatch = kMembersPerBatch<kWidth>;
  const auto size = static_cast<uint32_t>(team.size);
  ISOMEM_NO_UNROLL
  for (uint32_t first = lanes.rank * kBatch; first < size; first += lanes.size * kBatch) {
    uint64_t seen[kBatch];
    const auto all_have_arrived = [&] {
      ISOMEM_UNROLL
      for (uint32_t k = 0; k < kBatch; ++k) {
        seen[k] = first + k < size ? load_polled(&team.flag_from(first)[k].handshakes) : flag;
      }
      bool all = true;
      ISOMEM_UNROLL
      for (const uint64_t theirs : seen) all &= has_arrived(theirs, flag);
      return all;
    };
    spin_until(call, all_have_arrived, [&] {
      uint32_t missing = 0;
      ISOMEM_UNROLL
      for (uint32_t k = kBatch; k-- > 0;) missing = has_arrived(seen[k], flag) ? missing : k;
      return on_long_wait == OnLongWait::kCompareCalls
                 ? diagnose_wait(call, team, first + missing, Protocol::kHandshake)
                 : team.waiting_for(call, first + missing);
    });
    acquire_polled();
  }
}

ISOMEM_FN uint64_t next_handshake_flag(const Team& team, uint32_t tag) {
  return handshake_flag(team.counters().handshakes + 1, tag);
}

// The second half of a handshake, after signal_members. Only the lanes that have signalled a member
// need to know the flag, since the same lanes wait for one.
template <class Group>
ISOMEM_FN void finish_handshake(Call call, Group group, const Team& team, uint64_t flag) {
  group.sync();
  if (group.rank() == 0) team.counters().handshakes = flag >> 32;
  await_members<Group::kWidth>(call, opaque_lanes_of(group), team, flag);
  group.sync();
}

// The group must have synchronised before this, and is synchronised again after it.
template <class Group>
ISOMEM_FN void handshake(Call call, Group group, const Team& team, uint32_t tag) {
  const uint64_t flag = next_handshake_flag(team, tag);
  signal_members<Group::kWidth>(opaque_lanes_of(group), team, [=] { return flag; });
  finish_handshake(call, group, team, flag);
}

ISOMEM_END_CORE
