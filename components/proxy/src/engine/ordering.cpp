// How the engine carries out fences, quiets and flushes, each on only the PEs and queues it names.
#include <algorithm>

#include "engine/engine.hpp"

namespace isomem::proxy {

void Engine::submit_ordering(const isomem_request& request, Waiter* waiter) {
  const auto pes = static_cast<int32_t>(peers_.size());
  if (request.pe < ISOMEM_ALL_PES || request.pe >= pes) throw_no_such_pe(request.pe, pes);
  if (request.queue != ISOMEM_ALL_QUEUES) check_queue(request.queue);
  const Scope scope{request.kind, request.pe, request.queue};
  if (request.kind == ISOMEM_REQUEST_FENCE) {
    note_fence(scope);
  } else if (waiter != nullptr) {
    rounds_.of(scope).join(waiter);
  }
}

// A fence does nothing until a request follows it.
void Engine::note_fence(const Scope& scope) {
  ++fences_;
  if (scope.pe == ISOMEM_ALL_PES) {
    last_fences_[scope.queue] = fences_;
  } else if (scope.queue != ISOMEM_ALL_QUEUES) {
    if (Requester* requester = find(scope.pe, scope.queue)) requester->fences.own = fences_;
  } else if (peers_[scope.pe] != nullptr) {
    peers_[scope.pe]->last_fence = fences_;
  }
}

// Says whether a fence stands between the next request of `requester` and its earlier ones. After a
// fence of all queues, that request also waits for the updates of the peer's other queues.
bool Engine::pass_fences(Peer& target, Requester& requester) {
  const uint64_t seen = std::exchange(requester.fences.seen, fences_);
  const uint64_t of_all = std::max(last_fences_[ISOMEM_ALL_QUEUES], target.last_fence);
  if (of_all <= seen) return std::max(last_fences_[requester.queue()], requester.fences.own) > seen;
  target.for_each_requester(ISOMEM_ALL_QUEUES, [&](Requester& other) {
    if (&other == &requester || other.is_settled() || other.fences.when_settled >= of_all) return;
    requester.follow(other);
  });
  return true;
}

void Engine::begin(Round& round) {
  const Scope& scope = round.scope();
  round.begin(mapped_updates_);
  if (scope.kind == ISOMEM_REQUEST_QUIET) report_losses(round);
  if (scope.pe == ISOMEM_ALL_PES) {
    std::erase_if(unsettled_, [](Peer* peer) {
      peer->burst_of_fence = Peer::kNoBurst;
      peer->listed_as_unsettled = !peer->is_settled();
      return !peer->listed_as_unsettled;
    });
    for (Peer* peer : unsettled_) add_markers(*peer, round);
  } else if (peers_[scope.pe] != nullptr) {
    add_markers(*peers_[scope.pe], round);
  }
  resources_.release(&round);
}

void Engine::add_markers(Peer& target, Round& round) {
  with_peer(target, [&] {
    target.for_each_requester(round.scope().queue, [&](Requester& requester) {
      if (requester.is_settled()) return;
      Task marker{{.kind = round.scope().kind}, &round};
      list_as_working(target);
      requester.add(marker);
    });
  });
}

// A quiet of all PEs hears of a loss once, so that the survivors can go on. One of the lost PE
// always does. The full quiet's round was told when the loss happened.
void Engine::report_losses(Round& round) {
  const Scope& scope = round.scope();
  for (Loss& loss : losses_) {
    if (!scope.covers(loss.pe, loss.queue)) continue;
    const bool is_news = scope.pe != ISOMEM_ALL_PES || !std::exchange(loss.reported, true);
    if (is_news && &round != &rounds_.full_quiet()) round.failure = peers_[loss.pe]->failure;
  }
}

}  // namespace isomem::proxy
