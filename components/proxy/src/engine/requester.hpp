// Turns one queue's requests to one peer into records and operations, in order.
#pragma once

#include <deque>

#include "engine/outbox.hpp"

namespace isomem::proxy {

// A request, and how far it has got.
struct Task {
  isomem_request request;
  Waiter* waiter = nullptr;
  Location local;
  uint64_t bytes_done = 0;
  bool follows_fence = false;
};

class Requester;

// A record that awaits its answer. A peer answers in order, whichever queue has asked.
struct Question {
  Location to;
  uint32_t bytes = 0;
  Waiter* waiter = nullptr;
  Requester* asker = nullptr;
};
using Questions = std::deque<Question>;

class Requester {
 public:
  Requester(Resources& resources, Outbox& outbox, Questions& questions, int32_t pe, uint32_t queue);

  uint32_t queue() const { return queue_; }

  // QUIET and FLUSH are tasks too, which hold up the rest until they are met for this queue.
  void add(Task& task) {
    Resources::hold(task.waiter);
    if (!tasks_.empty() || !try_now(task)) enqueue(task);
  }
  // Later tasks wait until the updates that `other` has been given so far have landed.
  void follow(Requester& other);
  // For a put that holds its own bytes. Gives false if it must be added as a task.
  bool put_at_once(const isomem_request& request);
  // Likewise for the first values of a run. Gives their number.
  size_t put_at_once(Outbox::Values values, unsigned width);
  // Issues queued tasks until one has to wait, and says whether any was finished.
  bool advance();

  // For the peer's oldest question.
  void take_answer(const char* payload);
  void complete(const Pending& pending, uint64_t value);

  bool has_tasks() const { return !tasks_.empty(); }
  // Whether every request so far is known to be complete.
  bool is_settled() const { return tasks_.empty() && used_lanes_ == 0; }
  void abandon(const Error& failure);

  // The engine's count of fences at certain moments.
  struct {
    uint64_t seen = 0;          // At the last request.
    uint64_t own = 0;           // At the last fence of only this queue and peer.
    uint64_t when_settled = 0;  // At the last request that found all earlier ones complete.
  } fences;

 private:
  // The ways in which a request can travel, as bits. Order holds only within some of them.
  enum Lane : unsigned { kMessages = 1, kPuts = 2, kGets = 4, kNicAtomics = 8 };
  static constexpr unsigned kUpdateLanes = kMessages | kPuts | kNicAtomics;

  // The part of a transfer that lies within one region at each end.
  struct Piece {
    const Region& region;
    uint64_t offset;
    uint64_t bytes;
    Location local;
    const RemoteRegion* remote = nullptr;  // Set if it goes by PUT or GET...
    bool direct = false;                   // ...and this, if with no staging.
    isomem_registration* registration = nullptr;
  };

  bool try_now(Task& task);
  void enqueue(const Task& task);
  bool issue(Task& task);
  bool pass_fence(const Task& task);

  bool may_use(Lane lane) {
    const unsigned overtaken = (fenced_lanes_ | ordered_lanes_) & ~lanes_followed_by(lane);
    if (overtaken != 0 && !settle(overtaken)) return false;
    used_lanes_ |= lane;
    return true;
  }
  unsigned lanes_followed_by(Lane lane) const {
    if (lane == kMessages) return kMessages | ordered_puts_;
    return lane == kPuts ? ordered_puts_ : 0;
  }
  bool settle(unsigned lanes);
  char* ask(const Record& record, uint64_t payload_bytes, const Question& question);

  // In transfers.cpp. Each gives the bytes that it has issued, or zero if it has to wait.
  bool transfer(Task& task);
  Piece next_piece(Task& task);
  void choose_rma(Piece& piece, const Task& task);
  const RemoteRegion* rma_target(const Region& region) const {
    return has_rma_ ? region.remote(pe_) : nullptr;
  }
  const RemoteRegion* rma_target_of_values(const Region& region) const {
    return offloaded_ && resources_.buffers.serve_rma() ? rma_target(region) : nullptr;
  }
  char* room_for_put(const Region& region, const RemoteRegion* remote, uint64_t offset,
                     uint64_t bytes);
  bool is_within_share() const;
  uint64_t put(const Piece& piece, const Task& task);
  uint64_t get(const Piece& piece, const Task& task);
  uint64_t post_direct(uint32_t kind, const Piece& piece, Waiter* waiter);

  // In remote_atomics.cpp.
  bool atomic(const Task& task);
  bool atomic_by_message(const Task& task, uint64_t place);
  bool atomic_by_nic(const Task& task, const RemoteRegion& remote, uint64_t offset);
  bool emulate(const Task& task, isomem_operation operation, unsigned shift);

  Resources& resources_;
  Outbox& outbox_;
  Questions& questions_;
  int32_t pe_;
  uint32_t queue_;
  bool has_rma_;
  bool offloaded_;
  unsigned ordered_puts_;  // kPuts if the transport keeps their order.

  std::deque<Task> tasks_;
  bool head_has_begun_ = false;
  uint64_t fences_added_ = 0;  // Tasks that other queues wait for.
  uint64_t fences_passed_ = 0;

  unsigned used_lanes_ = 0;     // Those that may hold something incomplete.
  unsigned fenced_lanes_ = 0;   // Those with an update that every later request must follow.
  unsigned ordered_lanes_ = 0;  // Those with an update that the current task must follow.

  uint32_t unanswered_ = 0;
  bool has_unconfirmed_records_ = false;  // Updates with no question behind them.
  bool has_unflushed_puts_ = false;
  uint32_t direct_puts_ = 0;
  uint32_t flushes_ = 0;
  uint32_t gets_ = 0;
  uint32_t nic_atomics_ = 0;
  uint64_t bytes_under_way_ = 0;  // In gets, answers and direct puts.

  std::optional<uint64_t> guess_;  // What the compare-and-swap of an emulated atomic expects.
  uint64_t last_fetched_ = 0;
};

// In a message, or with a `remote` in a staged PUT. Null if the put has to wait.
[[gnu::always_inline]] inline char* Requester::room_for_put(const Region& region,
                                                            const RemoteRegion* remote,
                                                            uint64_t offset, uint64_t bytes) {
  if (!may_use(remote == nullptr ? kMessages : kPuts)) return nullptr;
  if (offset == 0) outbox_.stop_merging();
  const unsigned width = is_word(offset, bytes) ? bytes : 0;
  char* room = remote == nullptr ? outbox_.add_write(region.place + offset, width, bytes)
                                 : outbox_.add_staged_put(*remote, offset, width, bytes);
  if (room != nullptr) (remote == nullptr ? has_unconfirmed_records_ : has_unflushed_puts_) = true;
  return room;
}

[[gnu::always_inline]] inline bool Requester::put_at_once(const isomem_request& request) {
  const Region& region = resources_.regions.symmetric_or_empty(request.symmetric);
  const uint64_t offset = region.offset_of(request.symmetric);
  if (offset >= region.bytes || request.width > region.bytes - offset || !tasks_.empty())
    return false;
  char* room = room_for_put(region, rma_target_of_values(region), offset, request.width);
  if (room == nullptr) return false;
  const uint64_t words[] = {request.operand, request.extent};
  static_assert(sizeof words <= Outbox::kSlack);
  std::memcpy(room, words, sizeof words);
  return true;
}

}  // namespace isomem::proxy
