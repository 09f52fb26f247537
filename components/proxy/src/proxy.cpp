#include "proxy.hpp"

#include <isomem/core/call/call.hpp>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>

namespace isomem::proxy {
namespace {

// After a pause, this many small requests leave at once. The rest of a burst is batched.
constexpr int kPromptSends = 2;
constexpr uint64_t kBacklogWorthSending = 48 << 10;
constexpr uint64_t kSlotsPerTurn = 768;

// Kernels cannot wake the thread, so it is slower to doze off when there are any.
constexpr std::chrono::microseconds kLingerForKernels{2000};
constexpr std::chrono::microseconds kLingerForPeers{50};

class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count) { ++count_; }
  ~Counted() { --count_; }

 private:
  std::atomic<int>& count_;
};

bool needs_waiter(const isomem_request& request) {
  switch (request.kind) {
    case ISOMEM_REQUEST_GET_VALUE:
    case ISOMEM_REQUEST_QUIET:
    case ISOMEM_REQUEST_FLUSH: return true;
    case ISOMEM_REQUEST_PUT_VALUE:
    case ISOMEM_REQUEST_FENCE: return false;
    default: return (request.flags & ISOMEM_REQUEST_BLOCKING) != 0;
  }
}

std::string describe_routes(const Link* link, int32_t heap_memory) {
  if (link == nullptr) return "no transport; kernels' atomics by the CPU";
  const std::string by_proxy = heap_memory == ISOMEM_MEMORY_DEVICE
                                   ? "the owner's proxy, with the copy engine"
                                   : "the owner's proxy, with the CPU";
  std::string text = link->name() + " on " + link->capabilities().device + "; ";
  if (!link->has(ISOMEM_TRANSPORT_RMA)) {
    text += "transfers in messages";
  } else if (link->has(ISOMEM_TRANSPORT_OFFLOAD)) {
    text += "transfers by RMA";
  } else {
    text += "small transfers in messages, large ones by RMA";
  }
  return text + "; atomics by " +
         (link->has(ISOMEM_TRANSPORT_ATOMICS)
              ? "the NIC where it can register the heap, else by " + by_proxy
              : by_proxy);
}

}  // namespace

// A host thread in execute().
class Proxy::Caller final : public Waiter {
 public:
  explicit Caller(std::vector<Notice>& notices) : notices_(notices) {}

  void finish() override {
    if (failure != nullptr) {
      std::erase_if(notices_, [this](const Notice& notice) { return notice.failure == failure; });
    }
    done_.store(true, std::memory_order_release);
  }
  bool is_done() const { return done_.load(std::memory_order_acquire); }

 private:
  std::vector<Notice>& notices_;
  std::atomic<bool> done_ = false;
};

Proxy::Proxy(const isomem_proxy_config& config, const OpenDevice& open_device,
             uint64_t most_queued_tasks)
    : config_(config),
      patient_state_{.watch = &never_aborted_, .host = config.host_state->host},
      ring_limit_(most_queued_tasks) {
  std::unique_ptr<Link> link;
  if (config.transport_count != 0) link = Link::choose(config);
  description_ = describe_routes(link.get(), config.heap_memory);
  support::all_or_none(*config.job->world, [&] {
    device_ = open_device();
    if (device_ != nullptr) ring_.emplace(*device_);
    if (link != nullptr) engine_.emplace(config, std::move(link), device_.get(), notices_);
    thread_.emplace(static_cast<Work&>(*this), ring_ ? kLingerForKernels : kLingerForPeers);
    if (ring_ || engine_) thread_->start();
  });
  support::log(*config.job->services, ISOMEM_LOG_INFO, kLogSubsystem, description_);
}

Proxy::Lock Proxy::lock() {
  const Counted at_lock(callers_at_lock_);
  return Lock(mutex_);
}

Proxy::Lock Proxy::try_lock() {
  if (callers_at_lock_.load(std::memory_order_relaxed) != 0) return {};
  return {mutex_, std::try_to_lock};
}

// The waiting thread drives progress itself. Only the stall reports go up to the runtime.
template <class Ready>
void Proxy::wait_until(const isomem_state& state, const isomem_request& request, Ready ready) {
  const core::Call call{state, ""};
  core::StallTimer timer;
  for (uint32_t turns = 1; !ready(); ++turns) {
    progress();
    if (!core::back_off(call, turns)) continue;
    timer = core::look_around(call, timer, {ISOMEM_CAUSE_WAITING_PROXY, request.kind, request.pe});
  }
}

// The holder may be waiting for a copy, so this is a wait like any other.
Proxy::Lock Proxy::lock_for(const isomem_request& request) {
  Lock held(mutex_, std::try_to_lock);
  if (!held) {
    const Counted at_lock(callers_at_lock_);
    wait_until(patient_state_, request, [&] { return held.try_lock(); });
  }
  return held;
}

template <class Ready>
void Proxy::wait_under_lock(Lock& held, const isomem_state& state, const isomem_request& request,
                            Ready ready) {
  if (ready()) return;
  thread_->wake();
  held.unlock();
  wait_until(state, request, [&] {
    held = try_lock();
    if (held && !ready()) held.unlock();
    return held.owns_lock();
  });
}

void Proxy::open_queues(uint32_t count) {
  const Lock held = lock();
  if (engine_) engine_->open_queues(std::min<uint32_t>(count, ISOMEM_ALL_QUEUES - 1));
}

uint64_t Proxy::execute(isomem_request request) {
  Lock held = lock_for(request);
  if (ring_ && request.kind == ISOMEM_REQUEST_QUIET) {
    const uint64_t end = ring_->filled_end();
    // An abort ends this one, since a kernel that traps may leave a gap in the ring.
    wait_under_lock(held, *config_.host_state, request, [&] { return ring_->taken() >= end; });
  }
  if (!engine_) return execute_on_mapped_heap(*config_.host_state, request);

  if (request.kind == ISOMEM_REQUEST_FENCE && engine_->has_mapped_updates()) {
    request.kind = ISOMEM_REQUEST_QUIET;
  }
  wait_under_lock(held, patient_state_, request, [&] { return engine_->has_room_for(request); });
  Caller caller(notices_);
  const bool waits = needs_waiter(request);
  if (!engine_->continue_burst(request))
    engine_->submit(request, waits ? &caller : nullptr, Origin::kHost);
  set_off(request, waits ? &caller : nullptr);
  held.unlock();
  if (!waits) return 0;

  wait_until(patient_state_, request, [&] { return caller.is_done(); });
  if (caller.failure == nullptr) return caller.value;
  held = lock();
  wait_under_lock(held, patient_state_, request, [&] { return !engine_->is_draining(); });
  throw Error(*caller.failure);
}

// Decides whether a request from the host leaves now, or with those that follow it.
void Proxy::set_off(const isomem_request& request, const Caller* caller) {
  engine_->publish();
  called_since_last_turn_ = true;
  // A small put that does not block is most often the first of several, or a signal's payload.
  const bool expects_more = request.kind == ISOMEM_REQUEST_FENCE ||
                            (request.kind == ISOMEM_REQUEST_PUT && caller == nullptr &&
                             engine_->backlog() < kBacklogOfPiece * 16);
  if (engine_->backlog() >= kBacklogWorthSending) {
    turn();
    thread_->note_callers_turn();
  } else if (caller != nullptr && !caller->is_done()) {
    engine_->send();
    thread_->note_callers_turn();
  } else if (!engine_->has_work()) {
    return;
  } else if (prompt_sends_ < kPromptSends && !expects_more) {
    ++prompt_sends_;
    engine_->send();
  }
  announce_notices();
  thread_->wake();
}

void Proxy::progress() {
  const Lock held = try_lock();
  thread_->note_callers_turn();
  if (!held) return;
  turn();
  prompt_sends_ = 0;
  thread_->wake();
}

void Proxy::fail_peer(int32_t pe, const std::string& message) {
  const Lock held = lock();
  if (!engine_ || pe < 0 || pe >= config_.job->world->count) return;
  engine_->drop(pe, {ISOMEM_ERROR_PEER_FAILED, message});
  engine_->publish();
}

const char* Proxy::peer_failure(int32_t pe) {
  const Lock held = lock();
  const Error* failure = engine_ ? engine_->failure_of(pe) : nullptr;
  return failure != nullptr ? failure->what() : nullptr;
}

bool Proxy::turn() {
  bool busy = ring_ && read_ring();
  if (engine_) {
    if (busy || engine_->has_work()) busy |= engine_->send();
    if (engine_->poll()) {
      engine_->publish();
      if (engine_->has_work()) engine_->send();
      busy = true;
    }
  }
  announce_notices();
  return busy;
}

bool Proxy::read_ring() {
  if (engine_ && !ring_limit_.admits(engine_->queued_tasks())) return false;
  const uint64_t first = ring_->taken();
  const uint64_t end = first + kSlotsPerTurn;
  ValueRun run;
  RingReader::Entry entry{};
  do {
    if (engine_ && ring_->take_run(run)) {
      carry_out(run);
    } else if (!ring_->take(entry)) {
      break;
    } else if (!engine_ || !engine_->continue_burst(entry.request)) {
      carry_out(entry);
    }
  } while (ring_->taken() < end && (!engine_ || engine_->backlog() < kBacklogWorthSending));
  if (ring_->taken() == first) return false;
  ring_->release_slots();
  return true;
}

void Proxy::carry_out(const ValueRun& run) {
  for (size_t done = 0; done < run.count;) {
    const size_t taken = engine_->continue_burst(run, done);
    if (taken == 0) carry_out({run.request(done), nullptr, Origin::kKernel});
    done += std::max<size_t>(taken, 1);
  }
}

void Proxy::carry_out(const RingReader::Entry& entry) {
  try {
    if (engine_) return engine_->submit(entry.request, entry.waiter, entry.origin);
    const uint64_t value = execute_on_mapped_heap(*config_.host_state, entry.request);
    if (entry.waiter == nullptr) return;
    entry.waiter->value = value;
    entry.waiter->finish();
  } catch (const Error& error) {
    refuse(entry, error);
  }
}

void Proxy::refuse(const RingReader::Entry& entry, const Error& error) {
  if (!kernel_fault_) {
    const int32_t pe = entry.request.pe;
    const std::string target = pe == ISOMEM_ALL_PES ? "all PEs" : pe_name(pe);
    kernel_fault_.emplace(error.status(),
                          "a kernel's request to " + target + " failed: " + error.what());
    notices_.push_back({&*kernel_fault_, error.status() == ISOMEM_ERROR_INVALID_VALUE ? -1 : pe});
  }
  if (entry.waiter == nullptr) return;
  entry.waiter->failure = &*kernel_fault_;
  entry.waiter->finish();
}

bool Proxy::take_turn() {
  const Lock held = try_lock();
  if (!held) return false;
  if (!std::exchange(called_since_last_turn_, false)) prompt_sends_ = 0;
  return turn();
}

ProgressThread::Rest Proxy::prepare_to_rest() {
  using Rest = ProgressThread::Rest;
  const Lock held = try_lock();
  if (!held) return {Rest::kNap};
  if (called_since_last_turn_ || !notices_.empty()) return {Rest::kNone};
  Rest rest{Rest::kNap};
  if (engine_ && engine_->can_sleep()) {
    rest.descriptor = engine_->link().prepare_to_sleep();
    if (rest.descriptor < 0) return {Rest::kNone};
    if (!ring_ && !engine_->has_work()) rest.kind = Rest::kUntilWork;
  }
  thread_->mark_asleep();
  return rest;
}

void Proxy::announce_notices() {
  if (!notices_.empty() && !has_notices_.exchange(true)) thread_->ring_bell();
}

void Proxy::deliver_notices() {
  if (!has_notices_.load(std::memory_order_relaxed)) return;
  Lock held = lock();
  has_notices_ = false;
  const std::vector<Notice> notices = std::exchange(notices_, {});
  held.unlock();
  for (const auto& [failure, pe] : notices) {
    config_.failed(config_.context, failure->status(), pe, failure->what());
  }
}

}  // namespace isomem::proxy
