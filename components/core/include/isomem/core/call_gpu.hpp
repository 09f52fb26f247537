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
ISOMEM_FN void require_init(Call call) {
#ifdef __CUDA_ARCH__
  if (call.state.abi_version != 0) return;
  __assertfail(
      "Isomem is not initialised in this kernel's module: call nvshmem_init, then "
      "nvshmem_malloc or nvshmem_barrier_all, before the launch",
      "isomem", 0, call.name, 1);
#endif
}

// Posts a report to the watch. When that is full, a wait's report is dropped, as it comes again.
ISOMEM_COLD Patience tell_host(Call call, Finding finding, Urgency urgency, Patience patience) {
  require_init(call);
  isomem_watch* watch = call.state.watch;
  uint32_t ticks = 0;
  if (urgency == Urgency::kWaiting) {
    if (load_relaxed(&watch->abort) != 0) __trap();
    ticks = patience.ticks_waited();
    if (!patience.report_is_due(ticks)) return patience;
  }

  uint64_t* tickets = call.state.report_tickets;
  uint64_t ticket = 0;
  ISOMEM_NO_UNROLL
  while (true) {
    ticket = load_relaxed(tickets);
    if (ticket < load_acquire(&watch->consumed) + ISOMEM_WATCH_REPORTS) {
      if (modify<ISOMEM_ATOMIC_COMPARE_SWAP, true>(tickets, ticket + 1, ticket) == ticket) break;
    } else if (urgency == Urgency::kWaiting) {
      return patience;
    } else if (load_relaxed(&watch->abort) != 0) {
      __trap();
    }
  }
  isomem_report& report = watch->reports[ticket % ISOMEM_WATCH_REPORTS];
  fill_report(report, call, finding, urgency == Urgency::kFatal, ticks);
  store_release(&report.sequence, ticket + 1);
  fence_total();  // A trap may follow.
  return patience;
}

[[noreturn]] ISOMEM_FN void fail(Call call, Finding finding) {
  tell_host(call, finding, Urgency::kFatal, {});
  __trap();
  __builtin_unreachable();
}

ISOMEM_FN int refuse(Call call, bool speaks, Finding finding) {
  if (speaks) tell_host(call, finding, Urgency::kRefused, {});
  return ISOMEM_ERROR_INVALID_VALUE;
}

// About every two milliseconds, since the abort word is across the bus.
ISOMEM_FN bool rest(Call, uint32_t turns) { return turns % 8192 == 0; }

ISOMEM_FN Patience look_around(Call call, Patience patience, Finding awaited) {
  return tell_host(call, awaited, Urgency::kWaiting, patience);
}

// The host ends the process. A trap would race it, with the program's own exit code.
[[noreturn]] ISOMEM_FN void end_job(Call call, int status) {
  tell_host(call, {ISOMEM_CAUSE_GLOBAL_EXIT, status}, Urgency::kFatal, {});
  while (true) asm volatile("nanosleep.u32 1000000;");
}

ISOMEM_END_CORE
