// The host's side of the watch, in which kernels leave reports and all waits look for an abort.
#pragma once

#include <isomem/component/runtime.h>

#include <map>
#include <memory>
#include <vector>

#include "clock.hpp"

namespace isomem::runtime {

// Ordinary memory, lent to the GPU, so that it is still there after a context is destroyed.
class Watch {
 public:
  struct alignas(65536) Pages {
    isomem_watch watch;
    uint64_t stream_barriers[ISOMEM_STREAM_BARRIERS];
  };

  Pages& pages() { return *pages_; }

  isomem_watch& for_host() { return host_; }

  // The CPU has an abort word of its own. When the job ends its waits are left waiting, so that
  // the program cannot run on and change the exit status.
  void abort_kernels(bool abort) {
    __atomic_store_n(&pages_->watch.abort, abort, __ATOMIC_RELEASE);
  }
  void abort_host(bool abort) { __atomic_store_n(&host_.abort, abort, __ATOMIC_RELEASE); }

  // A report counts as read once `visit` has returned.
  template <class Visit>
  void drain(Visit visit) {
    for (; has_arrived(read_); acknowledge()) visit(slot(read_));
    // A trap can stop one thread in mid-report, and leave a gap before the report that matters.
    for (uint64_t ticket = read_ + 1; ticket < read_ + ISOMEM_WATCH_REPORTS; ++ticket) {
      if (has_arrived(ticket) && slot(ticket).fatal != 0) visit(slot(ticket));
    }
  }

  // Once a second, a report for each barrier of stream operations that has lasted since the last
  // time.
  std::vector<isomem_report> stream_waits(Clock::time_point now);

 private:
  const isomem_report& slot(uint64_t ticket) const {
    return pages_->watch.reports[ticket % ISOMEM_WATCH_REPORTS];
  }
  bool has_arrived(uint64_t ticket) const {
    return __atomic_load_n(&slot(ticket).sequence, __ATOMIC_ACQUIRE) == ticket + 1;
  }
  void acknowledge() { __atomic_store_n(&pages_->watch.consumed, ++read_, __ATOMIC_RELEASE); }

  std::unique_ptr<Pages> pages_ = std::make_unique<Pages>();
  isomem_watch host_{};
  uint64_t read_ = 0;
  Clock::time_point next_look_;
  std::map<const uint64_t*, Clock::time_point> marked_at_;
};

}  // namespace isomem::runtime
