// One API call: how it fails, and the one loop in which it waits.
#pragma once

#include <isomem/core/platform.hpp>

ISOMEM_BEGIN_CORE

struct Call {
  const isomem_state& state;
  const char* name;
};

// An ISOMEM_CAUSE_* and its values.
struct Finding {
  uint32_t cause;
  int64_t a = 0;
  int64_t b = 0;
  int64_t c = 0;
  int64_t d = 0;
};

// How long one wait has lasted, in ticks of 2^20 ns.
struct Patience {
  static constexpr int kTickShift = 20;
  static constexpr uint32_t kTicksPerReport = 1024;
  uint32_t started = 0;
  uint32_t reports = 0;

  ISOMEM_FN uint32_t ticks_waited() {
    const uint32_t now = static_cast<uint32_t>(clock_ns() >> kTickShift) | 1;
    if (started == 0) started = now;
    return now - started;
  }

  ISOMEM_FN bool report_is_due(uint32_t ticks) {
    if (ticks / kTicksPerReport <= reports) return false;
    reports = ticks / kTicksPerReport;
    return true;
  }
};

ISOMEM_FN void fill_report(isomem_report& report, Call call, const Finding& finding, bool fatal,
                           uint32_t ticks) {
  report.cause = finding.cause;
  report.fatal = fatal;
  report.waited_ns = uint64_t{ticks} << Patience::kTickShift;
  report.values[0] = finding.a;
  report.values[1] = finding.b;
  report.values[2] = finding.c;
  report.values[3] = finding.d;
  uint32_t length = 0;
  ISOMEM_NO_UNROLL
  for (; length + 1 < sizeof report.call && call.name[length] != '\0'; ++length) {
    report.call[length] = call.name[length];
  }
  report.call[length] = '\0';
}

ISOMEM_END_CORE

// Each platform gives:
//   fail(call, finding)            does not return: the GPU traps, the CPU throws
//   refuse(call, speaks, finding)  for a call with a status: the GPU returns one, the CPU throws
//   rest(call, turns)              between two looks; true when it is time for look_around
//   look_around(call, patience, finding)
#if ISOMEM_ON_GPU
#include <isomem/core/call_gpu.hpp>
#else
#include <isomem/core/call_cpu.hpp>
#endif

ISOMEM_BEGIN_CORE

// Every spin goes through here. `awaited` gives the Finding that describes a long wait.
template <class Ready, class Awaited>
ISOMEM_FN void spin_until(Call call, Ready ready, Awaited awaited) {
  Patience patience;
  ISOMEM_NO_UNROLL
  for (uint32_t turns = 1; !ready(); ++turns) {
    if (rest(call, turns)) patience = look_around(call, patience, awaited());
  }
}

ISOMEM_END_CORE
