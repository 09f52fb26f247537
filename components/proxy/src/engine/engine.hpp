// Carries requests over a transport, and serves those of peers. It never waits for the network,
// and one thread at a time calls it.
#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <isomem/support/stopwatch.hpp>
#include <memory>
#include <vector>

#include "engine/peer.hpp"
#include "engine/round.hpp"
#include "ring/limit.hpp"

namespace isomem::proxy {

// A failure that the runtime is to hear of.
struct Notice {
  const Error* failure;
  int32_t pe;
};

class Engine {
 public:
  Engine(const isomem_proxy_config& config, std::unique_ptr<Link> link, Device* device,
         std::vector<Notice>& notices);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  Link& link() { return *link_; }
  Regions& regions() { return regions_; }

  // Requests may now name the queues from 1 to `count`.
  void open_queues(uint32_t count) { resources_.created_queues = count; }

  // Callers bound these, by submitting no more.
  uint64_t queued_tasks() const { return resources_.queued_tasks; }
  // Whether to take a request whose caller can wait. It waits only if its own queue is behind.
  bool has_room_for(const isomem_request& request) const;
  // Throws if the request is bad or its peer has failed; `waiter` is then never told.
  void submit(const isomem_request& request, Waiter* waiter, Origin origin);
  // A shorter way than submit, which takes only some requests; it says whether it took this one.
  bool continue_burst(const isomem_request& request);
  // Likewise, and says how many values it took, from `first` on.
  size_t continue_burst(const ValueRun& run, size_t first) {
    Requester* requester = in_burst(run.pe, run.queue);
    return requester != nullptr
               ? requester->put_at_once({run.values + first, run.count - first}, run.width)
               : 0;
  }
  // Whether a fence must wait: stores to a mapped peer would overtake what is on its way there.
  bool has_mapped_updates() const {
    return mapped_updates_ != rounds_.full_quiet().finished_mark();
  }
  uint64_t backlog() const { return resources_.backlog; }

  // Tells the waiters that are done.
  void publish();
  // Gives the transport what has gathered. Both say whether anything happened.
  bool send();
  // Lets the transport deliver and complete.
  bool poll();
  bool has_work() const { return !working_.empty(); }
  bool can_sleep() const { return !transport_is_broken_ && link_->can_sleep(); }

  // Fails a peer that the transport may still be serving.
  void drop(int32_t pe, const Error& failure);
  // Whether the transport may yet touch a caller's memory for a dropped peer.
  bool is_draining() const;
  const Error* failure_of(int32_t pe) const {
    return find(pe) != nullptr ? find(pe)->failure : nullptr;
  }
  // Takes a region out of use. Operations that were reading or writing it fail with their peers.
  void retire(std::unique_ptr<Region> region);

 private:
  // Requests that were incomplete when their peer failed.
  struct Loss {
    int32_t pe;
    uint32_t queue;
    bool reported = false;
  };

  Peer& peer(int32_t pe) { return peers_[pe] != nullptr ? *peers_[pe] : add_peer(pe); }
  Peer& add_peer(int32_t pe);
  Peer* find(int32_t pe) const {
    return static_cast<size_t>(pe) < peers_.size() ? peers_[pe].get() : nullptr;
  }
  Requester* find(int32_t pe, uint32_t queue) const {
    const Peer* target = find(pe);
    return target != nullptr ? target->find_requester(queue) : nullptr;
  }
  Requester* in_burst(int32_t pe, uint32_t queue) const {
    const Peer* target = find(pe);
    if (target == nullptr || target->burst_of_fence != fences_) return nullptr;
    if (target->bursting->queue() == queue) [[likely]]
      return target->bursting;
    Requester* requester = target->find_requester(queue);
    return requester != nullptr && requester->fences.seen == fences_ ? requester : nullptr;
  }
  void list_as_working(Peer& peer) {
    if (!std::exchange(peer.listed_as_working, true)) working_.push_back(&peer);
  }
  // Runs a step for a healthy peer, which fails if the step throws.
  template <class Step>
  void with_peer(Peer& peer, Step step) {
    if (peer.failure != nullptr) return;
    try {
      step();
    } catch (const Error& error) {
      fail_traffic(peer.pe, error);
    }
  }

  // A `pe` of -1 means all.
  void fail(int32_t pe, const Error& failure, bool tell_runtime);
  void fail_traffic(int32_t pe, const Error& error);
  Requester& prepare(Peer& target, Task& task);
  void check_queue(uint32_t queue) const;
  Location locate(uint64_t address, Origin origin) const;
  void finish_copies();
  void receive(int32_t pe, std::span<const char> message);
  void complete(const isomem_completion& completion, size_t count);
  void transport_failed(const Link::Progress& progress);

  // In ordering.cpp.
  void submit_ordering(const isomem_request& request, Waiter* waiter);
  void note_fence(const Scope& scope);
  bool pass_fences(Peer& target, Requester& requester);
  void begin(Round& round);
  void add_markers(Peer& target, Round& round);
  void report_losses(Round& round);

  const isomem_services& services_;
  const isomem_state& state_;
  Device* device_;
  std::vector<Notice>& notices_;
  std::unique_ptr<Link> link_;
  Buffers buffers_;
  Regions regions_;
  Memory memory_;
  Resources resources_;

  std::vector<std::unique_ptr<Peer>> peers_;  // Each is made on first use.
  std::vector<Peer*> working_;
  std::vector<Peer*> unsettled_;
  Rounds rounds_;
  uint64_t fences_ = 0;  // Of any scope. Each is known by this count just after it.
  std::array<uint64_t, ISOMEM_ALL_QUEUES + 1> last_fences_{};  // Of all PEs, by queue.
  uint64_t mapped_updates_ = 0;

  std::vector<isomem_completion> completions_;
  std::deque<Error> failures_;
  std::vector<Loss> losses_;
  std::vector<const Peer*> dropped_;
  std::chrono::seconds longest_drain_{};
  mutable support::Stopwatch drain_;
  bool transport_is_broken_ = false;
  std::vector<std::unique_ptr<Region>> retired_;  // Their keys may be in the transport's hands.
};

// It takes a put that holds its own bytes, to a peer that has just been given another.
[[gnu::always_inline]] inline bool Engine::continue_burst(const isomem_request& request) {
  const bool is_valid = request.kind == ISOMEM_REQUEST_PUT_VALUE
                            ? is_word(request.symmetric, request.width)
                            : request.kind == ISOMEM_REQUEST_PUT_BYTES && request.width - 1U < 16;
  Requester* requester =
      is_valid && request.flags == 0 ? in_burst(request.pe, request.queue) : nullptr;
  return requester != nullptr && requester->put_at_once(request);
}

}  // namespace isomem::proxy
