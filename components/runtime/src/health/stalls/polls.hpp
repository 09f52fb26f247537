// Detects a loop of tests or timed calls that never succeeds, through the fields of
// isomem_report_queue.
#pragma once

#include <optional>

#include "health/stalls/waits.hpp"

namespace isomem::runtime {

class PollLoopDetector {
 public:
  PollLoopDetector(isomem_report_queue& report_queue, Waiter waiter)
      : report_queue_(report_queue), waiter_(waiter) {}

  // To be called periodically. Returns the loop once it has seen one value for a second or more.
  std::optional<Wait> update(Clock::time_point now, const isomem_state* host);

 private:
  void follow(uint64_t subject, Clock::time_point now);

  isomem_report_queue& report_queue_;
  Waiter waiter_;
  uint64_t subject_ = 0;
  uint64_t value_ = 0;
  Clock::time_point since_;
  Clock::time_point seen_at_;
  Clock::time_point next_check_;
};

}  // namespace isomem::runtime
