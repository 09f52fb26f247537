// Follows a loop of tests, or of timed calls, that finds nothing. See isomem_watch.
#pragma once

#include <optional>

#include "health/stalls/waits.hpp"

namespace isomem::runtime {

class Polls {
 public:
  Polls(isomem_watch& watch, bool in_kernel) : watch_(watch), in_kernel_(in_kernel) {}

  // Call it again and again. Now and then it gives a loop that has seen one value for some time.
  std::optional<Wait> look(Clock::time_point now, const isomem_state* host);

 private:
  void follow(uint64_t subject, Clock::time_point now);

  isomem_watch& watch_;
  bool in_kernel_;
  uint64_t subject_ = 0;
  uint64_t value_ = 0;
  Clock::time_point since_;
  Clock::time_point heard_at_;
  Clock::time_point next_look_;
};

}  // namespace isomem::runtime
