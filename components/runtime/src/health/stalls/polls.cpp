#include "health/stalls/polls.hpp"

#include <cstring>

namespace isomem::runtime {

using namespace std::chrono_literals;

void PollLoopDetector::follow(uint64_t subject, Clock::time_point now) {
  subject_ = subject;
  since_ = seen_at_ = now;
  __atomic_store_n(&report_queue_.wanted_poll, subject, __ATOMIC_RELAXED);
}

// It asks for any failed poll, and then tracks that one address or team. That also works for a loop
// over many variables. It starts over when the poll succeeds, its value changes, or it stops.
std::optional<Wait> PollLoopDetector::update(Clock::time_point now, const isomem_state* host) {
  constexpr auto kMaxPause = 5s;
  if (now < next_check_) return std::nullopt;
  next_check_ = now + 400ms;
  const uint64_t subject = __atomic_exchange_n(&report_queue_.polled_subject, 0, __ATOMIC_RELAXED);
  const uint64_t value = __atomic_load_n(&report_queue_.polled_value, __ATOMIC_RELAXED);
  const bool was_met = __atomic_load_n(&report_queue_.wanted_poll, __ATOMIC_RELAXED) == 0;
  const bool is_followed = subject == subject_ && subject != 0;
  if (was_met || (is_followed ? value != value_ : now - seen_at_ > kMaxPause)) {
    follow(ISOMEM_ANY_POLL, now);
  } else if (subject_ == ISOMEM_ANY_POLL && subject != 0) {
    value_ = value;
    follow(subject, now);
  } else if (is_followed) {
    seen_at_ = now;
  }
  if (seen_at_ != now || now - since_ < 1s) return std::nullopt;

  const bool of_team = (subject & ISOMEM_POLL_OF_TEAM) != 0;
  isomem_report report{
      .cause = of_team ? ISOMEM_CAUSE_WAITING_MEMBER : ISOMEM_CAUSE_WAITING_VALUE,
      .waited_ns = static_cast<uint64_t>(std::chrono::nanoseconds(now - since_).count()),
      .values = {static_cast<int64_t>(subject & ~ISOMEM_POLL_OF_TEAM),
                 static_cast<int64_t>(value)}};
  std::strcpy(report.call, of_team ? "a loop of timed barriers" : "a loop of tests");
  Wait wait(report, waiter_, host);
  wait.is_poll = true;
  wait.seen = now;
  return wait;
}

}  // namespace isomem::runtime
