// Quiets, or flushes, that wait together. One round is under way at a time, and those that come
// meanwhile share the next, so a thousand threads cost two round trips and none of them starves.
#pragma once

#include <utility>
#include <vector>

#include "request.hpp"

namespace isomem::proxy {

class Round final : public Waiter {
 public:
  void join(Waiter* waiter) { next_.push_back(waiter); }

  bool is_due() const { return current_.empty() && !next_.empty(); }
  // `mark` says how far the caller's own count of requests has got.
  void begin(uint64_t mark) {
    current_.swap(next_);
    begun_mark_ = mark;
    holds = 1;
  }
  uint64_t finished_mark() const { return finished_mark_; }

  // `failure` may also be set between rounds, for requests that were lost. It is reported to those
  // who are waiting when the next round ends, and later rounds speak for the surviving peers.
  void finish() override {
    finished_mark_ = begun_mark_;
    if (const Error* cause = std::exchange(failure, nullptr)) {
      for (Waiter* waiter : current_) waiter->failure = cause;
      for (Waiter* waiter : next_) waiter->failure = cause;
    }
    for (Waiter* waiter : current_) waiter->finish();
    current_.clear();
  }

 private:
  std::vector<Waiter*> current_;
  std::vector<Waiter*> next_;
  uint64_t begun_mark_ = 0;
  uint64_t finished_mark_ = 0;
};

}  // namespace isomem::proxy
