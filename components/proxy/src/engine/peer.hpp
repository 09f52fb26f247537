// This PE's traffic with one other, or with itself.
#pragma once

#include <memory>
#include <span>

#include "engine/requester.hpp"
#include "engine/responder.hpp"

namespace isomem::proxy {

struct Peer {
  static constexpr uint64_t kNoBurst = ~uint64_t{0};

  Peer(Resources& shared, int32_t rank)
      : resources(shared), pe(rank), outbox(shared, rank), responder(shared, outbox) {}

  // Null until the queue's first request to this peer.
  Requester* find_requester(uint32_t queue) const {
    return queue < requesters.size() ? requesters[queue].get() : nullptr;
  }
  Requester& requester(uint32_t queue) {
    Requester* found = find_requester(queue);
    return found != nullptr ? *found : add_requester(queue);
  }
  Requester& add_requester(uint32_t queue);
  // `queue` may be ISOMEM_ALL_QUEUES.
  template <class Visit>
  void for_each_requester(uint32_t queue, Visit visit) {
    if (queue == ISOMEM_ALL_QUEUES) {
      for (Requester* one : turns) visit(*one);
    } else if (Requester* one = find_requester(queue)) {
      visit(*one);
    }
  }

  // Throws if the message is malformed; the records before the fault have taken effect.
  void receive(std::span<const char> message);
  void take_answer(const Record& record, const char* payload);
  // Moves what it can into the outbox and closes that. Says whether any request got on.
  bool fill_outbox();
  bool advance_requesters();
  bool has_work() const;
  bool is_settled() const;
  void abandon(const Error& cause);

  Resources& resources;
  int32_t pe;
  Outbox outbox;
  Responder responder;
  std::vector<std::unique_ptr<Requester>> requesters;  // By queue.
  std::vector<Requester*> turns;  // The same, in the order in which they get room in the outbox.
  Questions questions;
  const Error* failure = nullptr;

  uint64_t last_fence = 0;  // The number of the last fence of all its queues, and of no other PE.
  // Equals the count of fences while requests to it need none of the engine's bookkeeping.
  uint64_t burst_of_fence = kNoBurst;
  Requester* bursting = nullptr;  // The last one that was given a request in the burst.
  bool answers_first = false;
  bool listed_as_working = false;
  bool listed_as_unsettled = false;
};

}  // namespace isomem::proxy
