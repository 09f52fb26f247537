// Small collectives with no fence: data goes to members' inboxes in words that carry their own
// flag.
//
// A line of 16 bytes holds 8 of payload; each half is 4 bytes of data and the round's 4-byte flag.
// In a round every member sends at least one line to every member, itself too. So nobody can be two
// rounds ahead, and two sets of inboxes are enough. A round reads all of its source before it
// writes any dest, which makes every in-place form work.
#pragma once

#include <isomem/core/collective_args.hpp>

ISOMEM_BEGIN_CORE

inline constexpr uint32_t kLinePayload = 8;
inline constexpr int kLinesInFlight = 4;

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

// One round's part of the buffers.
struct Round {
  uint32_t number;
  uint32_t bytes;
  size_t offset;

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

// Lanes take lines. When lanes are left over, they also share out the members.
struct LineShare {
  Lanes lines;
  Lanes members;
};

ISOMEM_FN LineShare share_lines(Lanes lanes, const Team& team, uint32_t lines) {
  const uint32_t shift = ceiling_log2(lines);
  const uint32_t ways = lanes.size >> shift;
  if (ways < 2) return {lanes, {0, 1}};
  const uint32_t way = lanes.rank >> shift;
  const bool idle = way >= smaller<uint32_t>(ways, team.size);
  return {{idle ? lines : lanes.rank - (way << shift), 1U << shift}, {way, ways}};
}

ISOMEM_FN void send_line(Lanes members, const Team& team, const Collective& c, Round round,
                         uint32_t line) {
  const bool has_data = c.sends(team.rank);
  if (!has_data && line != 0) return;
  const char* source = has_data ? c.source + round.offset + line * kLinePayload : nullptr;
  const uint32_t bytes = round.bytes_of(line);
  const uint64_t for_all = has_data && !c.source_is_sliced() ? load_payload(source, bytes) : 0;
  Vector* slot = team.inbox_from(team.rank, round.number) + line;

  ISOMEM_NO_UNROLL
  for (int first = members.rank; first < team.size; first += kLinesInFlight * members.size) {
    uint64_t words[kLinesInFlight];
    ISOMEM_UNROLL
    for (int k = 0; k < kLinesInFlight; ++k) {
      const int member = first + k * members.size;
      const bool own_slice = has_data && c.source_is_sliced() && member < team.size;
      words[k] = own_slice ? load_payload(source + member * c.bytes, bytes) : for_all;
    }
    ISOMEM_UNROLL
    for (int k = 0; k < kLinesInFlight; ++k) {
      const int member = first + k * members.size;
      if (member < team.size && (line == 0 || c.receives(member))) {
        store_flagged(team.scratch_of(member, slot), round.pack(words[k]));
      }
    }
  }
}

// Calls take(member, word) in rank order, for those of `members` that send this PE data.
template <class Take>
ISOMEM_FN void receive_line(Call call, Lanes members, const Team& team, const Collective& c,
                            Round round, uint32_t line, Take take) {
  const auto brings_data = [&](int member) {
    return member < team.size && c.sends(member) && c.receives(team.rank);
  };
  ISOMEM_NO_UNROLL
  for (int first = members.rank; first < team.size; first += kLinesInFlight * members.size) {
    Vector got[kLinesInFlight];
    int missing = 0;
    const auto all_have_come = [&] {
      ISOMEM_UNROLL
      for (int k = 0; k < kLinesInFlight; ++k) {
        const int member = first + k * members.size;
        const bool expected = line == 0 ? member < team.size : brings_data(member);
        got[k] =
            expected ? load_flagged(team.inbox_from(member, round.number) + line) : round.pack(0);
      }
      missing = -1;
      ISOMEM_UNROLL
      for (int k = 0; k < kLinesInFlight; ++k) {
        if (!round.has_come(got[k])) missing = first + k * members.size;
      }
      return missing < 0;
    };
    spin_until(call, all_have_come, [&] { return team.waiting_for(missing); });
    ISOMEM_UNROLL
    for (int k = 0; k < kLinesInFlight; ++k) {
      const int member = first + k * members.size;
      if (brings_data(member)) take(member, Round::unpack(got[k]));
    }
  }
}

template <class Reducer>
ISOMEM_FN void receive_round(Call call, Lanes lanes, const Team& team, const Collective& c,
                             Round round, const Reducer& reducer) {
  const LineShare share =
      Reducer::kReduces ? LineShare{lanes, {0, 1}} : share_lines(lanes, team, round.lines());
  ISOMEM_NO_UNROLL
  for (uint32_t line = share.lines.rank; line < round.lines(); line += share.lines.size) {
    const size_t offset = round.offset + line * kLinePayload;
    const uint32_t bytes = round.bytes_of(line);
    uint64_t total = 0;
    receive_line(call, share.members, team, c, round, line, [&](int member, uint64_t word) {
      if constexpr (Reducer::kReduces) {
        total = member == 0 ? word : reducer.combine_words(total, word, bytes);
      } else {
        store_payload(c.dest + offset + (c.dest_is_sliced() ? member * c.bytes : 0), word, bytes);
      }
    });
    if constexpr (Reducer::kReduces) store_payload(c.dest + offset, total, bytes);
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
  for (uint32_t line = group.rank(); line < lines; line += group.size()) {
    store_flagged(team.inbox_from(0, round) + line, {0, 0});
  }
  fence_total();
  group.sync();
}

// The group has synchronised before this, and has again after it. Both buffers may be private.
template <class Group, class Reducer>
ISOMEM_FN void run_packed(Call call, Group group, const Team& team, const Collective& c,
                          const Reducer& reducer) {
  const size_t capacity = team.inbox_bytes / 2;
  ISOMEM_NO_UNROLL
  for (size_t offset = 0; offset < c.bytes; offset += capacity) {
    const uint64_t rounds = team.counters().packed_rounds;
    const Round round{static_cast<uint32_t>(rounds),
                      static_cast<uint32_t>(smaller(capacity, c.bytes - offset)), offset};
    const LineShare share = share_lines(lanes_of(group), team, round.lines());
    ISOMEM_NO_UNROLL
    for (uint32_t line = share.lines.rank; line < round.lines(); line += share.lines.size) {
      send_line(share.members, team, c, round, line);
    }
    group.sync();
    if (group.rank() == 0) team.counters().packed_rounds = rounds + 1;
    receive_round(call, lanes_of(group), team, c, round, reducer);
    group.sync();
    scrub_if_due(group, team, round.number);
  }
}

ISOMEM_END_CORE
