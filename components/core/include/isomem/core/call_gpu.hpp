// How a kernel reports to the host. See call.hpp, which is the file to include.
#pragma once

#if defined(__CUDA_ARCH__) && !defined(__CUDACC_RTC__)
// The system call behind assert, as the PTX interoperability guide gives it. NDEBUG leaves it be.
extern "C" __device__ void __assertfail(const char* message, const char* file, unsigned line,
                                        const char* function, size_t character_bytes);
#endif

ISOMEM_BEGIN_CORE

enum class Urgency : uint32_t { kWaiting, kRefused, kFatal };

// Before init there is no way to the host but an assertion's message.
ISOMEM_FN void require_init(const Call& call) {
#ifdef __CUDA_ARCH__
  if (call.state.abi_version != 0) return;
  __assertfail(
      "Isomem is not initialised in this kernel's module: call nvshmem_init, then "
      "nvshmem_malloc or nvshmem_barrier_all, before the launch",
      "isomem", 0, call.name, 1);
  __trap();
  __builtin_unreachable();  // Or callers would save their registers across that call.
#endif
}

// Cold functions take their arguments through the stack and read them late, because their
// registers come on top of those of every kernel that might call them.
struct Notice {
  const isomem_state* state;
  const char* name;
  Finding finding;
  Urgency urgency;
  Patience patience;
};

// Posts a report to the watch. When that is full, a wait's report is dropped, as it comes again.
ISOMEM_COLD void tell_host(Notice& notice) {
  require_init(Call{*notice.state, notice.name});
  const auto job_has_ended = [&] { return load_relaxed(&notice.state->watch->abort) != 0; };
  uint32_t ticks = 0;
  if (notice.urgency == Urgency::kWaiting) {
    if (job_has_ended()) __trap();
    ticks = notice.patience.ticks_waited();
    if (!notice.patience.report_is_due(ticks)) return;
  }

  uint64_t ticket = 0;
  ISOMEM_NO_UNROLL
  while (true) {
    ticket = load_relaxed(notice.state->report_tickets);
    if (ticket < load_acquire(&notice.state->watch->consumed) + ISOMEM_WATCH_REPORTS) {
      uint64_t* tickets = notice.state->report_tickets;
      if (modify<ISOMEM_ATOMIC_COMPARE_SWAP, true>(tickets, ticket + 1, ticket) == ticket) break;
    } else if (notice.urgency == Urgency::kWaiting) {
      return;
    } else if (job_has_ended()) {
      __trap();
    }
  }
  isomem_report& report = notice.state->watch->reports[ticket % ISOMEM_WATCH_REPORTS];
  fill_report(report, Call{*notice.state, notice.name}, notice.finding,
              notice.urgency == Urgency::kFatal, ticks);
  store_release(&report.sequence, ticket + 1);
  fence_total();
  // A trap follows. The host gets some seconds to print first, since a program that sees the trap
  // may leave by _exit or abort.
  ISOMEM_NO_UNROLL
  for (int naps = 0; notice.urgency == Urgency::kFatal && naps < 5000 && !job_has_ended(); ++naps) {
    asm volatile("nanosleep.u32 1000000;");
  }
}

ISOMEM_FN void tell_host(const Call& call, const Finding& finding, Urgency urgency) {
  Notice notice{&call.state, call.name, finding, urgency};
  tell_host(notice);
}

[[noreturn]] ISOMEM_FN void fail(const Call& call, const Finding& finding) {
  tell_host(call, finding, Urgency::kFatal);
  __trap();
  __builtin_unreachable();
}

ISOMEM_FN int refuse(const Call& call, bool speaks, const Finding& finding) {
  if (speaks) tell_host(call, finding, Urgency::kRefused);
  return ISOMEM_ERROR_INVALID_VALUE;
}

// About every two milliseconds, since the abort word is across the bus.
inline constexpr uint32_t kTurnsPerLook = 8192;

// Every spin goes through here. `awaited` gives the Finding that describes a long wait.
template <class Ready, class Awaited>
ISOMEM_FN void spin_until(const Call& call, Ready ready, Awaited awaited) {
  Scratchpad<Notice> pad;
  Notice& notice = pad.value;
  ISOMEM_NO_UNROLL
  for (bool has_looked = false;; has_looked = true) {
    // Half of this loop's time adds to every message's latency, so it holds nothing else.
    bool is_ready = false;
    ISOMEM_NO_UNROLL
    // NOLINTNEXTLINE(clang-diagnostic-bitwise-instead-of-logical): one branch a turn, not two.
    for (uint32_t turns = kTurnsPerLook; !((is_ready = ready()) | (--turns == 0));) continue;
    if (__builtin_expect(is_ready, 1)) return;
    if (!has_looked) notice.patience = {};
    notice.state = &call.state;
    notice.name = call.name;
    notice.finding = awaited();
    notice.urgency = Urgency::kWaiting;
    tell_host(notice);
  }
}

// The host ends the process. An early trap would race it, with the program's own exit code.
[[noreturn]] ISOMEM_FN void end_job(const Call& call, int status) {
  tell_host(call, {ISOMEM_CAUSE_GLOBAL_EXIT, status}, Urgency::kFatal);
  while (load_relaxed(&call.state.watch->abort) == 0) asm volatile("nanosleep.u32 1000000;");
  __trap();
  __builtin_unreachable();
}

ISOMEM_END_CORE
