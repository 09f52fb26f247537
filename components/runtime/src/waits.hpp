// The long waits under way on this PE. Each reports itself about once a second, and none its end.
#pragma once

#include <isomem/abi/state.h>

#include <string>
#include <vector>

#include "descriptor.hpp"

namespace isomem::runtime {

struct Wait {
  // `host` gives the team's members; it may be null.
  Wait(const isomem_report& report, bool in_kernel, const isomem_state* host);

  std::string call() const;
  std::chrono::nanoseconds waited() const { return std::chrono::nanoseconds(report.waited_ns); }
  // The PE that it waits for, or -1.
  int32_t awaited_pe() const;
  // "in nvshmem_barrier_all for 61 s, waiting for PE 2 in team 0"
  std::string describe() const;

  isomem_report report;
  bool in_kernel;
  uint64_t key;  // Equal on all PEs that are in the same stall.
  std::vector<int32_t> members;
  Clock::time_point seen = Clock::now();
};

class Waits {
 public:
  struct Entry {
    Wait wait;
    bool reported = false;  // As a stall, by any PE.
  };

  Entry& record(const Wait& wait);

  // Those heard from lately, longest first.
  std::vector<Entry>& current(Clock::time_point now);

 private:
  std::vector<Entry> entries_;
};

}  // namespace isomem::runtime
