// Quiets, or flushes, of one scope that wait together. One round is under way at a time, and those
// that come meanwhile share the next, so a thousand threads cost two round trips and none starves.
#pragma once

#include <map>
#include <tuple>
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
  bool operator==(const Scope&) const = default;
  bool operator<(const Scope& other) const {
    return std::tie(kind, pe, queue) < std::tie(other.kind, other.pe, other.queue);
  }
};

class Round final : public Waiter {
 public:
  // It adds itself to `due` whenever it should begin.
  Round(Scope scope, std::vector<Round*>& due) : scope_(scope), due_(due) {}

  const Scope& scope() const { return scope_; }
  bool is_idle() const { return current_.empty() && next_.empty(); }

  void join(Waiter* waiter) {
    if (is_idle()) due_.push_back(this);
    next_.push_back(waiter);
  }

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
    if (!next_.empty()) due_.push_back(this);
  }

 private:
  Scope scope_;
  std::vector<Round*>& due_;
  std::vector<Waiter*> current_;
  std::vector<Waiter*> next_;
  uint64_t begun_mark_ = 0;
  uint64_t finished_mark_ = 0;
};

// The rounds of different scopes know nothing of each other.
class Rounds {
 public:
  Round& full_quiet() { return full_quiet_; }
  const Round& full_quiet() const { return full_quiet_; }

  Round& of(Scope scope) {
    if (scope == full_quiet_.scope()) return full_quiet_;
    if (others_.size() >= kMaxKept) {
      std::erase_if(others_, [](const auto& entry) { return entry.second.is_idle(); });
    }
    return others_.try_emplace(scope, scope, due_).first->second;
  }

  bool any_is_due() const { return !due_.empty(); }
  Round& take_due() {
    Round& round = *due_.back();
    due_.pop_back();
    return round;
  }

 private:
  static constexpr size_t kMaxKept = size_t{4} * ISOMEM_RING_MAILBOXES;

  std::vector<Round*> due_;
  Round full_quiet_{{ISOMEM_REQUEST_QUIET}, due_};
  std::map<Scope, Round> others_;
};

}  // namespace isomem::proxy
