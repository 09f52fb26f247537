// Batches concurrent quiets, or flushes, of the same scope. One batch is in flight at a time, and
// those that arrive meanwhile form the next. So a thousand threads cost two round trips.
#pragma once

#include <compare>
#include <utility>
#include <vector>

#include "engine/request.hpp"

namespace isomem::proxy {

// A FENCE, QUIET or FLUSH, and what it covers.
struct Scope {
  uint8_t kind;
  int32_t pe = ISOMEM_ALL_PES;
  uint32_t queue = ISOMEM_ALL_QUEUES;

  bool covers(int32_t one_pe, uint32_t one_queue) const {
    return (pe == ISOMEM_ALL_PES || pe == one_pe) &&
           (queue == ISOMEM_ALL_QUEUES || queue == one_queue);
  }
  auto operator<=>(const Scope&) const = default;
};

class QuietBatch final : public Waiter {
 public:
  // The batch adds itself to `due` when it is ready to begin.
  QuietBatch(Scope scope, std::vector<QuietBatch*>& due) : scope_(scope), due_(due) {}

  const Scope& scope() const { return scope_; }
  bool is_idle() const { return current_.empty() && next_.empty(); }

  void join(Waiter* waiter) {
    if (is_idle()) due_.push_back(this);
    next_.push_back(waiter);
  }

  // `mark` is any counter of the caller's. It becomes finished_mark() when this batch finishes.
  void begin(uint64_t mark) {
    current_.swap(next_);
    begun_mark_ = mark;
    references = 1;
  }
  uint64_t finished_mark() const { return finished_mark_; }

  // Engine::fail may set `failure` between batches, for lost requests. Everyone who is waiting when
  // the next batch finishes gets that failure. Later batches cover only the surviving peers.
  void finish() override {
    finished_mark_ = begun_mark_;
    if (const Error* cause = std::exchange(failure, nullptr)) {
      for (Waiter* waiter : current_) waiter->failure = cause;
      for (Waiter* waiter : next_) waiter->failure = cause;
    }
    for (Waiter* waiter : current_) waiter->finish();
    current_.clear();
    if (!next_.empty()) due_.push_back(this);
  }

 private:
  Scope scope_;
  std::vector<QuietBatch*>& due_;
  std::vector<Waiter*> current_;
  std::vector<Waiter*> next_;
  uint64_t begun_mark_ = 0;
  uint64_t finished_mark_ = 0;
};

}  // namespace isomem::proxy
