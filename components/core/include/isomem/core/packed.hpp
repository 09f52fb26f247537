// Small collectives with no fence: data goes to members' inboxes in words that carry their own
// flag.
//
// A line of 16 bytes holds 8 of payload; each half is 4 bytes of data and the round's 4-byte flag.
// In a round every member sends at least one line to every member, itself too. So nobody can be two
// rounds ahead, and two sets of inboxes are enough. A round reads all of its source before it
// writes any dest, which makes every in-place form work.
#pragma once

#include <isomem/core/collective_args.hpp>
#include <isomem/core/reducer.hpp>

ISOMEM_BEGIN_CORE

inline constexpr uint32_t kLinePayload = 8;

ISOMEM_FN uint64_t load_payload(const char* from, uint32_t bytes) {
  if (bytes == kLinePayload && address_of(from) % kLinePayload == 0) {
    return load_own_data(reinterpret_cast<const uint64_t*>(from));
  }
  uint64_t word = 0;
  ISOMEM_NO_UNROLL
  while (bytes-- > 0) word = word << 8 | static_cast<uint8_t>(from[bytes]);
  return word;
}

ISOMEM_FN void store_payload(char* to, uint64_t word, uint32_t bytes) {
  if (bytes == kLinePayload && address_of(to) % kLinePayload == 0) {
    return store_data(reinterpret_cast<uint64_t*>(to), word);
  }
  ISOMEM_NO_UNROLL
  for (uint32_t at = 0; at < bytes; ++at, word >>= 8) to[at] = static_cast<char>(word);
}

struct Round {
  uint32_t number;
  uint32_t bytes;  // Of each slice.

  // Never zero, which is what fresh and scrubbed inboxes hold.
  ISOMEM_FN uint64_t flag() const { return uint64_t{number | 0x80000000U} << 32; }
  ISOMEM_FN uint32_t lines() const { return (bytes + kLinePayload - 1) / kLinePayload; }
  ISOMEM_FN uint32_t bytes_of(uint32_t line) const {
    return smaller(kLinePayload, bytes - line * kLinePayload);
  }

  ISOMEM_FN Vector pack(uint64_t word) const {
    return {flag() | (word & 0xffffffff), flag() | word >> 32};
  }
  ISOMEM_FN bool has_come(Vector line) const {
    return ((line.low ^ flag()) | (line.high ^ flag())) >> 32 == 0;
  }
  ISOMEM_FN static uint64_t unpack(Vector line) {
    return (line.low & 0xffffffff) | line.high << 32;
  }
};

// Calls work(member, line) for every pair, shared among the lanes.
template <class Work>
ISOMEM_FN void for_each_line(Lanes lanes, const Team& team, uint32_t lines, Work work) {
  const uint32_t shift = ceiling_log2(lines);
  ISOMEM_NO_UNROLL
  for (uint32_t pair = lanes.rank; pair < static_cast<uint32_t>(team.size) << shift;
       pair += lanes.size) {
    const uint32_t member = pair >> shift;
    const uint32_t line = pair - (member << shift);
    if (line < lines) work(static_cast<int>(member), line);
  }
}

ISOMEM_FN void send_round(Lanes lanes, const Team& team, const Collective& c, Round round) {
  Vector* const inbox = team.inbox_from(team.rank, round.number);
  const bool sends = c.sends(team.rank);
  for_each_line(lanes, team, sends ? round.lines() : 1, [&](int member, uint32_t line) {
    Vector* const slot = team.scratch_of(member, inbox + line);
    uint64_t word = 0;
    if (sends && c.receives(member)) {
      const char* slice =
          c.source + (c.source_is_sliced() ? static_cast<uint32_t>(member) * c.bytes : 0);
      word = load_payload(slice + line * kLinePayload, round.bytes_of(line));
    } else if (line != 0) {
      return;
    }
    store_flagged(slot, round.pack(word));
  });
}

ISOMEM_FN void receive_round(Call call, Lanes lanes, const Team& team, const Collective& c,
                             Round round, NoReducer) {
  const bool receives = c.receives(team.rank);
  for_each_line(lanes, team, receives ? round.lines() : 1, [&](int member, uint32_t line) {
    const bool brings_data = receives && c.sends(member);
    if (!brings_data && line != 0) return;
    const Vector* const slot = team.inbox_from(member, round.number) + line;
    Vector got;
    spin_until(
        call, [&] { return round.has_come(got = load_flagged(slot)); },
        [&] { return team.waiting_for(member); });
    if (!brings_data) return;
    char* slice =
        c.dest + (c.dest_is_sliced() ? static_cast<uint32_t>(opaque(member)) * c.bytes : 0);
    store_payload(slice + line * kLinePayload, Round::unpack(got), round.bytes_of(line));
  });
}

// A lane combines one line of every member, in rank order, looking at several in one trip.
template <class Reducer>
ISOMEM_FN void receive_round(Call call, Lanes lanes, const Team& team, const Collective& c,
                             Round round, const Reducer& reducer) {
  constexpr int kBatch = 4;
  ISOMEM_NO_UNROLL
  for (uint32_t line = lanes.rank; line < round.lines(); line += lanes.size) {
    uint64_t total = 0;
    ISOMEM_NO_UNROLL
    for (int first = 0; first < team.size; first += kBatch) {
      Vector got[kBatch];
      int missing = 0;
      const auto all_have_come = [&] {
        const int base = opaque(first);
        const Vector* const slot = team.inbox_from(base, round.number) + line;
        ISOMEM_UNROLL
        for (int k = 0; k < kBatch; ++k) {
          got[k] = base + k < team.size ? load_flagged(displaced(slot, k * team.inbox_bytes))
                                        : round.pack(0);
        }
        missing = kBatch;
        ISOMEM_UNROLL
        for (int k = kBatch; k-- > 0;) missing = round.has_come(got[k]) ? missing : k;
        return missing == kBatch;
      };
      spin_until(call, all_have_come, [&] { return team.waiting_for(first + missing); });
      ISOMEM_UNROLL
      for (int k = 0; k < kBatch && first + k < team.size; ++k) {
        const uint64_t word = Round::unpack(got[k]);
        total = first + k == 0 ? word : reducer.combine_words(total, word, round.bytes_of(line));
      }
    }
    store_payload(c.dest + opaque(line) * kLinePayload, total, round.bytes_of(line));
  }
}

// Flags repeat after 2^31 rounds, so inboxes are wiped every 2^30: one set in each of two rounds.
// The fences of the following rounds order a wipe before members' next writes to that set.
inline constexpr uint32_t kRoundsPerScrub = 1U << 30;

template <class Group>
ISOMEM_FN void scrub_if_due(Group group, const Team& team, uint32_t round) {
  const uint32_t rounds_left = kRoundsPerScrub - 1 - round % kRoundsPerScrub;
  if (__builtin_expect(rounds_left > 2, 1)) return;
  const uint32_t lines = rounds_left > 0 ? team.size * team.inbox_bytes / sizeof(Vector) : 0;
  ISOMEM_NO_UNROLL
  for (uint32_t line = opaque(group.rank()); line < lines; line += group.size()) {
    store_flagged(team.inbox_from(0, opaque(round)) + line, {0, 0});
  }
  fence_total();
  group.sync();
}

// Moves the first `bytes` of each slice, which fit an inbox. Both buffers may be private.
// The group has synchronised before this, and has again after it.
template <class Group, class Reducer>
ISOMEM_FN void run_round(Call call, Group group, const Team& team, const Collective& c,
                         uint32_t bytes, const Reducer& reducer) {
  const uint64_t rounds = team.counters().packed_rounds;
  const Round round{static_cast<uint32_t>(rounds), bytes};
  send_round(fresh_lanes_of(group), team, c, round);
  group.sync();
  if (group.rank() == 0) team.counters().packed_rounds = rounds + 1;
  receive_round(call, fresh_lanes_of(group), team, c, Round{opaque(round.number), opaque(bytes)},
                reducer);
  group.sync();
  scrub_if_due(group, team, round.number);
}

// For a collective that fits the inboxes.
template <class Group, class Reducer>
ISOMEM_FN void run_one_round(Call call, Group group, const Team& team, Collective c,
                             const Reducer& reducer) {
  const auto bytes = static_cast<uint32_t>(c.bytes);
  c.bytes = bytes;  // Known to be short, it takes fewer registers and instructions.
  run_round(call, group, team, c, bytes, reducer);
}

// For any size.
template <class Group, class Reducer>
ISOMEM_FN void run_packed(Call call, Group group, const Team& team, Collective c,
                          const Reducer& reducer) {
  for (size_t left = c.bytes; left != 0;) {
    const auto bytes = static_cast<uint32_t>(smaller<size_t>(team.inbox_bytes / 2, left));
    run_round(call, group, team, c, bytes, reducer);
    left -= bytes;
    if (c.sends(team.rank)) c.source += bytes;
    if (c.receives(team.rank)) c.dest += bytes;
  }
}

ISOMEM_END_CORE
