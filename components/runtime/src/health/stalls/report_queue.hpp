// The host's end of isomem_report_queue: the queue of kernels' reports, and the waits' abort words.
#pragma once

#include <isomem/component/runtime.h>

#include <map>
#include <memory>
#include <vector>

#include "clock.hpp"

namespace isomem::runtime {

// This is ordinary memory registered with CUDA, so it survives the destruction of a context.
class ReportQueue {
 public:
  enum Abort : uint64_t { kClear = 0, kSet = 1 };

  struct alignas(65536) Pages {
    isomem_report_queue report_queue;
    uint64_t stream_barriers[ISOMEM_STREAM_BARRIERS];
  };

  Pages& pages() { return *pages_; }

  isomem_report_queue& for_host() { return host_; }

  // Host waits have their own abort word. It stays clear when the job ends, so that the program
  // cannot continue and change the exit status.
  void abort_kernels(Abort abort) {
    __atomic_store_n(&pages_->report_queue.abort, abort, __ATOMIC_RELEASE);
  }
  void abort_host(Abort abort) { __atomic_store_n(&host_.abort, abort, __ATOMIC_RELEASE); }

  // A report's slot is released to the GPU only after `visit` has returned.
  template <class Visit>
  void drain(Visit visit) {
    for (; has_arrived(read_); acknowledge()) visit(slot(read_));
    // A trap can leave one report half written, so look past that gap for a fatal one.
    for (uint64_t ticket = read_ + 1; ticket < read_ + ISOMEM_REPORT_QUEUE_SLOTS; ++ticket) {
      if (has_arrived(ticket) && slot(ticket).fatal != 0) visit(slot(ticket));
    }
  }

  // Barriers made of stream memory operations cannot report a stall themselves. Once a second, this
  // returns a report for each one that has lasted since the previous check.
  std::vector<isomem_report> stream_waits(Clock::time_point now);

 private:
  const isomem_report& slot(uint64_t ticket) const {
    return pages_->report_queue.reports[ticket % ISOMEM_REPORT_QUEUE_SLOTS];
  }
  bool has_arrived(uint64_t ticket) const {
    return __atomic_load_n(&slot(ticket).sequence, __ATOMIC_ACQUIRE) == ticket + 1;
  }
  void acknowledge() {
    __atomic_store_n(&pages_->report_queue.consumed, ++read_, __ATOMIC_RELEASE);
  }

  std::unique_ptr<Pages> pages_ = std::make_unique<Pages>();
  isomem_report_queue host_{};
  uint64_t read_ = 0;
  Clock::time_point next_check_;
  std::map<const uint64_t*, Clock::time_point> marked_at_;
};

}  // namespace isomem::runtime
