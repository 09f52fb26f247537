// This PE's traffic with one other, or with itself.
#pragma once

#include <span>

#include "requester.hpp"
#include "responder.hpp"

namespace isomem::proxy {

struct Peer {
  static constexpr uint64_t kNoBurst = ~uint64_t{0};

  Peer(Resources& resources, int32_t rank)
      : pe(rank),
        outbox(resources, rank),
        requester(resources, outbox, rank),
        responder(resources, outbox) {}

  // Throws if the message is malformed; the records before the fault have taken effect.
  void receive(std::span<const char> message);
  // Moves what it can into the outbox and closes that. Says whether any request got on.
  bool fill_outbox();
  bool has_work() const {
    return requester.has_tasks() || responder.owes_answers() || outbox.has_unsent();
  }

  int32_t pe;
  Outbox outbox;
  Requester requester;
  Responder responder;
  const Error* failure = nullptr;

  uint64_t fences_seen = 0;
  // Equals the count of fences while requests to it need none of the engine's bookkeeping.
  uint64_t burst_of_fence = kNoBurst;
  bool answers_first = false;
  bool listed_as_working = false;
  bool listed_as_unsettled = false;
};

}  // namespace isomem::proxy
