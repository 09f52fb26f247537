// Turning one clock's times into another's.
#pragma once

#include <isomem/abi/services.h>

#include <isomem/core/platform/platform.hpp>

namespace isomem::profile {

inline int64_t now_ns() { return static_cast<int64_t>(core::clock_ns()); }
int64_t wall_ns();

// When this clock showed `at`, the other showed `at + offset`, give or take `error`.
struct Fix {
  int64_t at;
  int64_t offset;
  int64_t error;
};

// Clocks run at slightly different rates, so they are compared at the start and at the end.
struct Alignment {
  Fix first;
  Fix last;
  uint64_t fixes;

  void add(const Fix& fix);
  int64_t convert(int64_t time) const;
};

// Collective. Compares this process's clock with that of member 0. Members with equal `clock_id`
// read one clock, and get one answer.
Fix compare_with_first(const isomem_group& group, uint64_t clock_id, int64_t (*clock)() = now_ns);

}  // namespace isomem::profile
