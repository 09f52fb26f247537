#include "engine/engine.hpp"

#include <algorithm>
#include <isomem/support/services.hpp>

namespace isomem::proxy {
namespace {

constexpr size_t kCompletionsPerPoll = 1024;

}  // namespace

Engine::Engine(const isomem_proxy_config& config, std::unique_ptr<Link> link, Device* device,
               std::vector<Notice>& notices)
    : services_(*config.job->services),
      state_(*config.host_state),
      device_(device),
      notices_(notices),
      link_(std::move(link)),
      buffers_(*link_, device),
      memory_(device),
      resources_{*link_, regions_, buffers_, memory_, config.job->world->rank},
      peers_(config.job->world->count),
      completions_(kCompletionsPerPoll) {
  link_->deliver_to([this](int32_t pe, std::span<const char> message) { receive(pe, message); });
}

// Registrations go before the transport, and the memory that it may be reading after it.
Engine::~Engine() {
  regions_.unregister_all();
  buffers_.unregister();
  link_.reset();
}

[[gnu::noinline]] Peer& Engine::add_peer(int32_t pe) {
  return *(peers_[pe] = std::make_unique<Peer>(resources_, pe));
}

bool Engine::has_room_for(const isomem_request& request) const {
  if (resources_.queued_tasks < kUsualQueuedTasks || is_ordering(request)) return true;
  const Requester* requester = find(request.pe, request.queue);
  return requester == nullptr || !requester->has_tasks();
}

void Engine::check_queue(uint32_t queue) const {
  if (queue <= resources_.created_queues) return;
  throw Error(ISOMEM_ERROR_INVALID_VALUE, "queue " + std::to_string(queue) +
                                              " does not exist: nvshmemx_qp_create has made " +
                                              std::to_string(resources_.created_queues));
}

void Engine::submit(const isomem_request& request, Waiter* waiter, Origin origin) {
  if (is_ordering(request)) return submit_ordering(request, waiter);
  check_form(request, static_cast<int32_t>(peers_.size()));
  const uint64_t bytes = bytes_of(request);
  if (bytes != 0) regions_.check_symmetric(request.symmetric, bytes);
  Peer& target = peer(request.pe);
  Task task{request, waiter};
  if (has_local_operand(request)) task.local = locate(request.operand, origin);
  Requester* requester = in_burst(request.pe, request.queue);
  if (requester == nullptr) requester = &prepare(target, task);
  with_peer(target, [&] { requester->add(task); });
}

// The bookkeeping for a task, which those that follow it in a burst need not repeat.
Requester& Engine::prepare(Peer& target, Task& task) {
  const isomem_request& request = task.request;
  check_queue(request.queue);
  Requester& requester = target.requester(request.queue);
  if (requester.is_settled()) requester.fences.when_settled = fences_;
  if (requester.fences.seen != fences_) {
    with_peer(target, [&] { task.follows_fence = pass_fences(target, requester); });
  }
  if (target.failure != nullptr) throw Error(*target.failure);

  const bool complete_when_told = task.waiter != nullptr && request.kind != ISOMEM_REQUEST_PUT;
  if (state_.heap_offsets[request.pe] == ISOMEM_UNMAPPED) {
    target.burst_of_fence = fences_;
    target.bursting = &requester;
  } else if (!complete_when_told) {
    ++mapped_updates_;
  }
  list_as_working(target);
  if (!std::exchange(target.listed_as_unsettled, true)) unsettled_.push_back(&target);
  return requester;
}

Location Engine::locate(uint64_t address, Origin origin) const {
  char* pointer = pointer_to(address);
  if (device_ == nullptr || origin == Origin::kMailbox) return {pointer};
  if (const Region* region = regions_.local(address)) return {pointer, region->start.memory};
  return device_->locate(pointer, origin == Origin::kKernel);
}

void Engine::finish_copies() {
  try {
    memory_.finish();
  } catch (const Error& error) {
    fail(-1, error, true);
    for (Waiter* waiter : resources_.finished) waiter->failure = &failures_.back();
  }
}

void Engine::publish() {
  while (true) {
    while (rounds_.any_is_due()) begin(rounds_.take_due());
    finish_copies();
    if (resources_.finished.empty()) return;
    for (Waiter* waiter : resources_.finished) waiter->finish();
    resources_.finished.clear();
  }
}

bool Engine::send() {
  if (rounds_.any_is_due()) publish();
  bool busy = false;
  for (Peer* peer : working_) with_peer(*peer, [&] { busy |= peer->fill_outbox(); });
  finish_copies();
  for (Peer* peer : working_) {
    with_peer(*peer, [&] {
      busy |= peer->outbox.submit();
      busy |=
          peer->outbox.loop_back([&](std::span<const char> message) { peer->receive(message); });
    });
  }
  resources_.backlog = 0;

  std::erase_if(working_, [](Peer* peer) {
    peer->burst_of_fence = Peer::kNoBurst;
    peer->listed_as_working = peer->has_work();
    return !peer->listed_as_working;
  });
  // Each peer in turn has the first pick of the buffers.
  if (working_.size() > 1) std::rotate(working_.begin(), working_.begin() + 1, working_.end());
  publish();
  return busy;
}

bool Engine::poll() {
  if (transport_is_broken_) return false;
  const Link::Progress progress = link_->progress(completions_);
  for (size_t first = 0, end = 0; first < progress.completions; first = end) {
    const uint64_t cookie = completions_[first].cookie;
    end = first + 1;
    while (end < progress.completions && Outbox::share_a_run(cookie, completions_[end].cookie)) {
      ++end;
    }
    complete(completions_[first], end - first);
  }
  if (progress.status != ISOMEM_OK) transport_failed(progress);
  return progress.busy != 0 || progress.completions != 0 || progress.status != ISOMEM_OK;
}

void Engine::receive(int32_t pe, std::span<const char> message) {
  if (static_cast<size_t>(pe) >= peers_.size()) return;
  Peer& sender = peer(pe);
  with_peer(sender, [&] { sender.receive(message); });
  if (sender.responder.owes_answers()) list_as_working(sender);
}

void Engine::complete(const isomem_completion& completion, size_t count) {
  const int32_t pe = Outbox::pe_of(completion.cookie);
  try {
    Peer& target = peer(static_cast<size_t>(pe) < peers_.size() ? pe : 0);
    const Pending& pending = target.outbox.complete(completion.cookie, count);
    if (target.failure != nullptr || pending.requester == nullptr) return;
    pending.requester->complete(pending, completion.value);
  } catch (const Error& error) {
    fail(-1, error, true);
    for (Waiter* waiter : resources_.finished) waiter->failure = &failures_.back();
  }
}

// A peer that goes away with nothing of ours under way may just have finished first.
void Engine::transport_failed(const Link::Progress& progress) {
  const bool of_one_peer = static_cast<size_t>(progress.failed_pe) < peers_.size();
  const int32_t pe = of_one_peer ? progress.failed_pe : -1;
  const isomem_status status =
      progress.status == ISOMEM_ERROR_PEER_FAILED ? progress.status : ISOMEM_ERROR_NETWORK;
  const std::string what = of_one_peer ? "the connection to " + pe_name(pe) : "the network";
  const Error failure(status, what + " failed in " + link_->name() + ": " + link_->last_failure());
  fail(pe, failure, !of_one_peer || !peer(pe).is_settled());
  if (of_one_peer) peer(pe).outbox.reclaim();
  transport_is_broken_ = !of_one_peer;
}

void Engine::fail_traffic(int32_t pe, const Error& error) {
  fail(pe,
       {error.status(),
        "traffic with " + pe_name(pe) + " over " + link_->name() + ": " + error.what()},
       true);
}

void Engine::fail(int32_t pe, const Error& failure, bool tell_runtime) {
  if (pe >= 0 && peer(pe).failure != nullptr) return;
  const Error& kept = failures_.emplace_back(failure);
  support::log(services_, ISOMEM_LOG_INFO, kLogSubsystem, kept.what());
  if (tell_runtime) notices_.push_back({&kept, pe});

  const int32_t end = pe < 0 ? static_cast<int32_t>(peers_.size()) : pe + 1;
  for (int32_t rank = std::max(pe, 0); rank < end; ++rank) {
    Peer& lost = peer(rank);
    if (lost.failure != nullptr) continue;
    lost.for_each_requester(ISOMEM_ALL_QUEUES, [&](const Requester& requester) {
      if (requester.is_settled()) return;
      losses_.push_back({rank, requester.queue()});
      rounds_.full_quiet().failure = &kept;
    });
    lost.abandon(kept);
  }
}

void Engine::drop(int32_t pe, const Error& failure) {
  if (peer(pe).failure != nullptr) return;
  dropped_.push_back(&peer(pe));
  longest_drain_ =
      std::chrono::seconds(support::number_setting(services_, "NVSHMEM_LINK_TIMEOUT", 30));
  drain_ = {};
  fail(pe, failure, false);
}

bool Engine::is_draining() const {
  if (transport_is_broken_ || drain_.elapsed() > longest_drain_) return false;
  return std::ranges::any_of(dropped_, [](const Peer* peer) { return peer->outbox.has_direct(); });
}

void Engine::retire(std::unique_ptr<Region> region) {
  if (region == nullptr) return;
  const isomem_registration* registration = region->registration.handle.get();
  for (const std::unique_ptr<Peer>& peer : peers_) {
    if (registration == nullptr || peer == nullptr || !peer->outbox.uses(registration)) continue;
    fail(peer->pe,
         {ISOMEM_ERROR_INVALID_VALUE, "the memory at " +
                                          hexadecimal(address_of(region->start.address)) +
                                          " was released during a transfer with " +
                                          pe_name(peer->pe) + "; call nvshmem_quiet first"},
         true);
  }
  publish();
  region->registration = {};
  if (!region->remotes.empty()) retired_.push_back(std::move(region));
}

}  // namespace isomem::proxy
