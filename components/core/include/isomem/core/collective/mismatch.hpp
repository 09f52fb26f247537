// The slow path of a collective's long wait: the member shows its call, and compares it with that
// of the member that it waits for. Members that differ may wait on different words, but some member
// always waits for one that differs from it.
#pragma once

#include <isomem/core/collective/team.hpp>

ISOMEM_BEGIN_CORE

inline constexpr uint32_t kNameBytes = sizeof(isomem_shown_call::name);

// Any number of a group's lanes may do this at once, since they store the same values.
ISOMEM_COLD void show_call(ColdCall call, int handle, bool packs) {
  limit_registers();
  isomem_team_counters& counters = counters_of(call, handle);
  const uint64_t ended = load_relaxed(&counters.calls_ended);
  if (calls_open(load_relaxed(&counters.calls_begun), ended) > 1) {
    fail(call, {ISOMEM_CAUSE_CALLS_AT_ONCE, handle});
  }
  isomem_shown_call& shown = counters.shown[ended % 2];
  const uint64_t turn = ended + 1;
  if (load_acquire(&shown.turn) == turn) return;
  store_relaxed(&shown.terms[ISOMEM_TERM_SKIPPED], uint64_t{load_count(&counters.calls_skipped)});
  store_relaxed(&shown.terms[ISOMEM_TERM_PACKED], uint64_t{packs});
  const char* name = call.name;
  ISOMEM_NO_UNROLL
  for (uint32_t at = 0; at < kNameBytes; ++at) {
    store_relaxed(reinterpret_cast<uint8_t*>(shown.name) + at, static_cast<uint8_t>(*name));
    if (*name != '\0') ++name;
  }
  store_release(&shown.turn, turn);
}

// The member's copy of a word of this PE's scratch. Only a scheduled team has unmapped members.
template <bool kScheduled, class Word>
ISOMEM_FN Word read_member(Call call, int handle, int member, const Word* own) {
  const isomem_member& record = call.state.teams[handle].members[member];
  if constexpr (kScheduled) {
    if (record.scratch_offset == ISOMEM_UNMAPPED) {
      return static_cast<Word>(
          submit(call, word_request(ISOMEM_REQUEST_GET_VALUE, ISOMEM_REQUEST_BLOCKING, record.pe,
                                    {own, sizeof *own, 0}, 0)));
    }
  }
  return load_acquire(displaced(own, record.scratch_offset));
}

// After show_call. Fails if the member has shown another call, or can never come.
template <bool kScheduled>
ISOMEM_FN void compare_calls(ColdCall call, int handle, int member) {
  // Found again each time, so that few registers are kept across a read.
  const auto counters = [&]() -> auto& { return counters_of(call, opaque(handle)); };
  const auto shown = [&]() -> auto& {
    return counters().shown[load_relaxed(&counters().calls_ended) % 2];
  };
  const auto pe = [&] { return Call(call).state.teams[handle].members[member].pe; };

  if (!ISOMEM_ON_GPU && load_relaxed(&shown().terms[0]) == ISOMEM_KIND_LEAVE) return;
  // Read first: a member that has failed had shown its call before.
  const bool has_failed =
      !ISOMEM_ON_GPU && read_member<kScheduled>(call, handle, member, &counters().out_of_step) != 0;
  // One loop reads the turn, the terms and the name, since each read is much code in a kernel.
  constexpr uint32_t kTurn = 1, kTerms = 2, kName = kTerms + ISOMEM_TERMS;  // In words.
  const auto own = [&](uint32_t at) { return reinterpret_cast<const uint64_t*>(&shown()) + at; };
  uint32_t differing = 0;
  ISOMEM_NO_UNROLL
  for (uint32_t at = kTurn; at < (differing != 0 ? kName + kNameBytes / 8 : kName); ++at) {
    const uint64_t theirs = read_member<kScheduled>(call, opaque(handle), member, own(at));
    if (at >= kName) {
      counters().other_name[at - kName] = theirs;
    } else if (theirs != load_relaxed(own(at))) {
      if (at == kTurn) break;  // The member has not published this call yet.
      // One lane reports the mismatch, and the others wait until the kernel is ended.
      if (modify<ISOMEM_ATOMIC_SWAP, true>(&counters().out_of_step, 1U, 0U) != 0) break;
      counters().other_term = theirs;
      differing = at;
      at = kName - 1;
    }
  }
  if (differing != 0) {
    forget_registers();
    fail(call, {ISOMEM_CAUSE_DIFFERENT + differing - kTerms, handle, pe(),
                static_cast<int64_t>(load_relaxed(own(differing))),
                static_cast<int64_t>(counters().other_term)});
  }
  if (has_failed) {
    store_relaxed(&counters().out_of_step, 1U);
    fail(call, {ISOMEM_CAUSE_OUT_OF_STEP, handle, pe()});
  }
}

// Returns the member's PE, so that the caller keeps nothing for its report.
ISOMEM_COLD int show_and_compare(ColdCall call, int handle, int member, bool packs) {
  limit_registers();
  show_call(call, handle, packs);
  compare_calls<false>(call, handle, member);
  return Call(call).state.teams[handle].members[member].pe;
}

// For a long wait in a mapped team.
ISOMEM_FN Diagnostic look_into_wait(Call call, const Team& team, int member, bool packs) {
  const int pe = show_and_compare(call, opaque(team.handle), member, packs);
  return {ISOMEM_CAUSE_WAITING_MEMBER, opaque(team.handle), pe};
}

ISOMEM_END_CORE
