// Fence, quiet and flush. Each affects only the PEs and queues that it names.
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
    batch_of(scope).join(waiter);
  }
}

QuietBatch& Engine::batch_of(const Scope& scope) {
  constexpr size_t kMaxKept = size_t{4} * ISOMEM_RING_REPLY_SLOTS;
  if (scope == full_quiet_.scope()) return full_quiet_;
  if (other_batches_.size() >= kMaxKept) {
    std::erase_if(other_batches_, [](const auto& entry) { return entry.second.is_idle(); });
  }
  return other_batches_.try_emplace(scope, scope, due_batches_).first->second;
}

// A fence is only recorded here. It is applied when a request follows it.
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

// Returns whether a fence separates the next request of `requester` from its earlier ones. After a
// fence of all queues, it also makes that request wait for the updates on the peer's other queues.
bool Engine::pass_fences(Peer& target, Requester& requester) {
  const uint64_t seen = std::exchange(requester.fences.seen, fences_);
  const uint64_t of_all = std::max(last_fences_[ISOMEM_ALL_QUEUES], target.last_fence);
  if (of_all <= seen) return std::max(last_fences_[requester.queue()], requester.fences.own) > seen;
  target.for_each_requester(ISOMEM_ALL_QUEUES, [&](Requester& other) {
    if (&other == &requester || other.is_complete() || other.fences.when_complete >= of_all) return;
    requester.follow(other);
  });
  return true;
}

void Engine::begin(QuietBatch& batch) {
  const Scope& scope = batch.scope();
  batch.begin(mapped_updates_);
  if (scope.kind == ISOMEM_REQUEST_QUIET) report_losses(batch);
  if (scope.pe == ISOMEM_ALL_PES) {
    std::erase_if(incomplete_, [](Peer* peer) {
      peer->burst_of_fence = Peer::kNoBurst;
      peer->listed_as_incomplete = !peer->is_complete();
      return !peer->listed_as_incomplete;
    });
    for (Peer* peer : incomplete_) add_markers(*peer, batch);
  } else if (peers_[scope.pe] != nullptr) {
    add_markers(*peers_[scope.pe], batch);
  }
  resources_.release(&batch);
}

void Engine::add_markers(Peer& target, QuietBatch& batch) {
  with_peer(target, [&] {
    target.for_each_requester(batch.scope().queue, [&](Requester& requester) {
      if (requester.is_complete()) return;
      Task marker{{.kind = batch.scope().kind}, &batch};
      list_as_working(target);
      requester.add(marker);
    });
  });
}

// Lost requests fail only the first quiet of all PEs that covers them, so that the surviving PEs
// can go on. They fail every quiet of the failed PE itself. The batch for a quiet of everything was
// already given its failure by Engine::fail.
void Engine::report_losses(QuietBatch& batch) {
  const Scope& scope = batch.scope();
  for (LostRequests& loss : losses_) {
    if (!scope.covers(loss.pe, loss.queue)) continue;
    const bool is_first_report = scope.pe != ISOMEM_ALL_PES || !std::exchange(loss.reported, true);
    if (is_first_report && &batch != &full_quiet_) batch.failure = peers_[loss.pe]->failure;
  }
}

}  // namespace isomem::proxy
