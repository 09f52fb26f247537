// How a collective begins and ends, so that members that differ, and two calls at once on one team,
// are found.
//
// Every flag carries its call's tag, and a member takes only flags with its own. So members that
// differ touch none of each other's buffers, and all wait; mismatch.hpp then tells them why.
#pragma once

#include <isomem/core/collective/signature.hpp>
#include <isomem/core/platform/group.hpp>

#if !ISOMEM_ON_GPU
#include <exception>
#endif

ISOMEM_BEGIN_CORE

// For one thread, in place of a call of size zero. The count goes into the next calls' tags.
ISOMEM_FN void skip_call(const Team& team, uint32_t count = 1) {
  modify<ISOMEM_ATOMIC_ADD, false>(&team.counters().calls_skipped, count, 0U);
}

// The lane that counts a group's calls. It is the likeliest to have nothing to send.
template <class Group>
ISOMEM_FN bool keeps_count(const Group& group) {
  return rank_from_last(fresh_lanes_of(group)) == 0;
}

// A call as the lane that keeps count knows it: how many calls had begun and ended before it.
struct Entry {
  bool keeps_count;
  uint32_t begun = 0;
  uint64_t ended = 0;
};

// The test is repeated here because a call that is seen never to return, made by one lane, would
// cost its kernel 30 registers.
ISOMEM_COLD void fail_if_others_are_open(ColdCall call, int handle, uint32_t others) {
  limit_registers();
  if (opaque(others) == 0) return;
  if (!ISOMEM_ON_GPU) store_relaxed(&counters_of(call, handle).out_of_step, 1U);
  fail(call, {ISOMEM_CAUSE_CALLS_AT_ONCE, handle});
}

ISOMEM_FN void require_alone(Call call, const Team& team, const Entry& entry) {
  if (!entry.keeps_count) return;
  const uint32_t others = calls_open(opaque(entry.begun), entry.ended);
  if (__builtin_expect(others != 0, 0)) fail_if_others_are_open(call, team.handle, others);
}

ISOMEM_FN uint32_t tag_in(const Team& team, const Signature& signature) {
  return tag_of(signature, load_count(&team.counters().calls_skipped));
}

// A call begins in three steps, so that a short one can take the last two when they delay nobody.

// The CPU counts the call here, before it touches anything. A kernel ends if it was not alone.
ISOMEM_FN Entry enter_call(Call call, bool keeps_count, const Team& team) {
  Entry entry{keeps_count};
  isomem_team_counters& counters = team.counters();
  if (!ISOMEM_ON_GPU && load_relaxed(&counters.out_of_step) != 0) {
    fail(call, {ISOMEM_CAUSE_OUT_OF_STEP, team.handle, call.state.my_pe});
  }
  if (!keeps_count) return entry;
  entry.ended = load_count(&counters.calls_ended);
#if !ISOMEM_ON_GPU
  entry.begun = __atomic_fetch_add(&counters.calls_begun, 1, __ATOMIC_RELAXED);
  require_alone(call, team, entry);
#endif
  return entry;
}

// The group must synchronise between this and its first wait.
ISOMEM_FN void note_terms(const Team& team, const Entry& entry, const Signature& signature) {
  if (!entry.keeps_count) return;
  auto* const terms = reinterpret_cast<Vector*>(team.counters().shown[entry.ended % 2].terms);
  store_flagged(terms, {signature.function, signature.bytes});
  store_flagged(terms + 1, {signature.dest, signature.source});
}

// It orders nothing, so its answer is not awaited until it is used. That of an add would be shared
// out among the warp at once.
ISOMEM_FN void count_on_gpu([[maybe_unused]] const Team& team, [[maybe_unused]] Entry& entry) {
#if ISOMEM_ON_GPU
  if (!entry.keeps_count) return;
  asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], 0x7fffffff;"
               : "=r"(entry.begun)
               : "l"(&team.counters().calls_begun)
               : "memory");
#endif
}

// All three steps at once. Returns the call's tag.
ISOMEM_FN uint32_t begin_long_call(Call call, bool keeps_count, const Team& team,
                                   const Signature& signature) {
  Entry entry = enter_call(call, keeps_count, team);
  count_on_gpu(team, entry);
  note_terms(team, entry, signature);
  const uint32_t tag = tag_in(team, signature);
  if (ISOMEM_ON_GPU) require_alone(call, team, entry);
  return tag;
}

// For both: the group has synchronised before, and has again after.

// After require_alone.
template <class Group>
ISOMEM_FN void end_call(Group group, const Team& team, const Entry& entry) {
  if (entry.keeps_count) store_count(&team.counters().calls_ended, entry.ended + 1);
  group.sync();
}

// A long call keeps no Entry in registers.
template <class Group>
ISOMEM_FN void end_long_call(Group group, const Team& team) {
  if (group.rank() == 0) {
    modify<ISOMEM_ATOMIC_ADD, false>(&team.counters().calls_ended, uint64_t{1}, uint64_t{0});
  }
  group.sync();
}

// On the CPU a call can end by an exception, as when a PE fails, and the team may be used again.
class EndOnThrow {
 public:
#if ISOMEM_ON_GPU
  ISOMEM_FN explicit EndOnThrow(const Team&) {}
#else
  explicit EndOnThrow(const Team& team) : counters_(team.counters()) {}
  EndOnThrow(const EndOnThrow&) = delete;
  ~EndOnThrow() {
    if (std::uncaught_exceptions() == 0 || load_relaxed(&counters_.out_of_step) != 0) return;
    const uint64_t ended = load_relaxed(&counters_.calls_ended);
    store_relaxed(&counters_.calls_ended,
                  ended + calls_open(load_relaxed(&counters_.calls_begun), ended));
  }

 private:
  isomem_team_counters& counters_;
#endif
};

ISOMEM_END_CORE
