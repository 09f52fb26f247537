#include "health/stalls/report_queue.hpp"

#include <cstring>

namespace isomem::runtime {

// A replayed graph writes the same value each time, so an unchanged word proves nothing. The host
// therefore sets a mark in the word, which only a stream that makes progress overwrites.
std::vector<isomem_report> ReportQueue::stream_waits(Clock::time_point now) {
  constexpr uint64_t kMark = uint64_t{1} << 32;
  std::vector<isomem_report> reports;
  if (now < next_check_) return reports;
  next_check_ = now + std::chrono::seconds(1);
  for (uint64_t& word : pages_->stream_barriers) {
    uint64_t seen = __atomic_load_n(&word, __ATOMIC_RELAXED);
    if (seen == 0) continue;
    if (seen < kMark) {
      marked_at_[&word] = now;
      __atomic_compare_exchange_n(&word, &seen, seen | kMark, false, __ATOMIC_RELAXED,
                                  __ATOMIC_RELAXED);
      continue;
    }
    const std::chrono::nanoseconds waited = now - marked_at_[&word];
    reports.push_back({.cause = ISOMEM_CAUSE_WAITING_MEMBER,
                       .waited_ns = static_cast<uint64_t>(waited.count()),
                       .values = {static_cast<int64_t>(seen - kMark - 1), -1}});
    std::strcpy(reports.back().call, "nvshmemx_barrier_on_stream");
  }
  return reports;
}

}  // namespace isomem::runtime
