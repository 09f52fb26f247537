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
#endif
}

// Cold functions take their arguments through the stack and read them late, because their
// registers come on top of those of every kernel that might call them.
struct Notice {
  Call call;
  Finding finding;
  Urgency urgency;
};

// Posts a report to the watch. When that is full, a wait's report is dropped, as it comes again.
ISOMEM_COLD void tell_host(const Notice& notice, Patience* patience) {
  require_init(notice.call);
  const auto job_has_ended = [&] { return load_relaxed(&notice.call.state.watch->abort) != 0; };
  uint32_t ticks = 0;
  if (notice.urgency == Urgency::kWaiting) {
    if (job_has_ended()) __trap();
    ticks = patience->ticks_waited();
    if (!patience->report_is_due(ticks)) return;
  }

  uint64_t ticket = 0;
  ISOMEM_NO_UNROLL
  while (true) {
    ticket = load_relaxed(notice.call.state.report_tickets);
    if (ticket < load_acquire(&notice.call.state.watch->consumed) + ISOMEM_WATCH_REPORTS) {
      uint64_t* tickets = notice.call.state.report_tickets;
      if (modify<ISOMEM_ATOMIC_COMPARE_SWAP, true>(tickets, ticket + 1, ticket) == ticket) break;
    } else if (notice.urgency == Urgency::kWaiting) {
      return;
    } else if (job_has_ended()) {
      __trap();
    }
  }
  isomem_report& report = notice.call.state.watch->reports[ticket % ISOMEM_WATCH_REPORTS];
  fill_report(report, notice.call, notice.finding, notice.urgency == Urgency::kFatal, ticks);
  store_release(&report.sequence, ticket + 1);
  fence_total();
  // A trap follows. The host gets some seconds to print first, since a program that sees the trap
  // may leave by _exit or abort.
  ISOMEM_NO_UNROLL
  for (int naps = 0; notice.urgency == Urgency::kFatal && naps < 5000 && !job_has_ended(); ++naps) {
    asm volatile("nanosleep.u32 1000000;");
  }
}

[[noreturn]] ISOMEM_FN void fail(const Call& call, const Finding& finding) {
  tell_host({call, finding, Urgency::kFatal}, nullptr);
  __trap();
  __builtin_unreachable();
}

ISOMEM_FN int refuse(const Call& call, bool speaks, const Finding& finding) {
  if (speaks) tell_host({call, finding, Urgency::kRefused}, nullptr);
  return ISOMEM_ERROR_INVALID_VALUE;
}

// About every two milliseconds, since the abort word is across the bus.
inline constexpr uint32_t kTurnsPerLook = 8192;

// Every spin goes through here. `awaited` gives the Finding that describes a long wait.
template <class Ready, class Awaited>
ISOMEM_FN void spin_until(const Call& call, Ready ready, Awaited awaited) {
  union Unset {  // On the stack, so a short wait leaves it alone.
    ISOMEM_FN Unset() {}
    Patience patience;
  } slot;
  ISOMEM_NO_UNROLL
  for (uint32_t turns = 1; !ready(); ++turns) {
    if (__builtin_expect(turns % kTurnsPerLook != 0, 1)) continue;
    if (turns == kTurnsPerLook) slot.patience = {};
    turns = kTurnsPerLook;
    tell_host({call, awaited(), Urgency::kWaiting}, &slot.patience);
  }
}

// The host ends the process. An early trap would race it, with the program's own exit code.
[[noreturn]] ISOMEM_FN void end_job(const Call& call, int status) {
  tell_host({call, {ISOMEM_CAUSE_GLOBAL_EXIT, status}, Urgency::kFatal}, nullptr);
  while (load_relaxed(&call.state.watch->abort) == 0) asm volatile("nanosleep.u32 1000000;");
  __trap();
  __builtin_unreachable();
}

ISOMEM_END_CORE
