// Measures the offsets between clocks, so that times from all PEs and GPUs fit on one timeline.
#pragma once

#include <isomem/abi/services.h>

#include <isomem/core/platform/platform.hpp>

namespace isomem::profile {

inline int64_t now_ns() { return static_cast<int64_t>(core::clock_ns()); }

// When this clock showed `at`, the other showed `at + offset`, give or take `error`.
struct ClockOffset {
  int64_t at;
  int64_t offset;
  int64_t error;
};

// Converts one clock's times to another's. Clocks drift apart, so their offset is measured at init
// and at finalize, and interpolated in between.
struct ClockMapping {
  ClockOffset first;
  ClockOffset last;
  uint64_t samples;

  void add(const ClockOffset& offset);
  int64_t convert(int64_t time) const;
};

// Collective. Measures the offset from this process's clock to that of member 0. Members that pass
// equal `clock_id` share a clock, and get the same result.
ClockOffset measure_offset_to_first(const isomem_group& group, uint64_t clock_id,
                                    int64_t (*clock)() = now_ns);

}  // namespace isomem::profile
