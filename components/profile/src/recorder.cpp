#include "recorder.hpp"

#include <unistd.h>

#include <isomem/core/collective/arguments.hpp>

namespace isomem::profile {
namespace {

uint64_t add_to(uint64_t& counter, uint64_t amount) {
  return __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

void add_to(Tally& tally, Tally more) {
  add_to(tally.calls, more.calls);
  add_to(tally.bytes, more.bytes);
}

void raise_to(uint64_t& most, uint64_t value) {
  uint64_t seen = core::load_relaxed(&most);
  while (seen < value && !__atomic_compare_exchange_n(&most, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
}

Form form_of(const isomem_call& call) {
  return (call.flags & ISOMEM_CALL_ON_STREAM) != 0 ? kStream : kHost;
}

uint32_t thread_id() {
  thread_local const auto id = static_cast<uint32_t>(gettid());
  return id;
}

// A failure of the GPU is the program's to hear of, from its own calls.
template <class Work>
void try_gpu(Work work) {
  support::ignore_errors(work);
}

// Kernels leave no name in the log, only a shape.
const char* kernel_collective_name(uint64_t shape) {
  static constexpr const char* kNames[] = {"barrier or sync", "broadcast", "reduce",
                                           "reducescatter",   "fcollect",  "alltoall",
                                           "alltoalls",       "gather",    "scatter"};
  return ISOMEM_SHAPE_KIND(shape) < std::size(kNames) ? kNames[ISOMEM_SHAPE_KIND(shape)]
                                                      : "collective";
}

}  // namespace

void report_gpu_times(StreamTimer::Listener listener, int64_t start, int64_t end) {
  add_to(listener.name->gpu_ns, end - start);
  if (listener.event == nullptr) return;
  listener.event->gpu_start = start;
  listener.event->gpu_end = end;
  listener.event->flags |= Event::kHasGpuTimes;
}

isomem_traffic* Recorder::attach(const isomem_runtime_view& view, bool watches_gpu) {
  header_.gpu_id = identify_gpu(view.cuda_context);
  const std::string_view network = view.network != nullptr ? view.network : "";
  set_text(header_.transport, network.substr(0, network.find(' ')));
  header_.heap_memory = view.heap_memory;
  header_.gpu_sharing = view.gpu_sharing;
  header_.has_ibgda = view.host_state->ibgda != nullptr ||
                      (view.device_state != nullptr && view.device_state->ibgda != nullptr);
  for (int pe = 0; pe < header_.pes; ++pe) {
    journal_.peers[pe].is_mapped = view.host_state->heap_offsets[pe] != ISOMEM_UNMAPPED;
  }
  state_ = view.host_state;
  if (view.cuda_context == nullptr) return nullptr;
  header_.leaves_gpu_alone = !watches_gpu;
  if (!watches_gpu) return nullptr;

  const std::lock_guard lock(gpu_mutex_);
  timer_ = make_stream_timer(view.cuda_context);
  counters_ = make_kernel_counters(view.cuda_context, header_.pes, header_.event_capacity);
  header_.stream_to_host.add(timer_->compare_with_host());
  if (const auto fix = counters_->compare_with_host()) header_.kernel_to_host.add(*fix);
  header_.kernels_are_unread = 1;
  return counters_->traffic();
}

Name& Recorder::find_name(const char* literal, uint32_t purpose, Form form) {
  const auto slot_for_literal = [&]() -> NameSlot& {
    for (size_t at = core::address_of(literal) * 0x9e3779b97f4a7c15 >> 40;; ++at) {
      NameSlot& slot = name_slots_[at % name_slots_.size()];
      const char* held = slot.literal.load(std::memory_order_acquire);
      if (held == literal || held == nullptr) return slot;
    }
  };
  if (const NameSlot& slot = slot_for_literal(); slot.literal == literal) return *slot.name;

  const std::lock_guard lock(names_mutex_);
  NameSlot& slot = slot_for_literal();
  if (slot.literal == literal) return *slot.name;
  if (header_.name_count == kMaxNames) return journal_.names.back();
  Name& name = journal_.names[header_.name_count];
  set_text(name.text, header_.name_count + 1 < kMaxNames ? literal : "other calls");
  name.purpose = purpose;
  name.form = form;
  core::store_release(&header_.name_count, header_.name_count + 1);
  slot.name = &name;
  slot.literal = literal;
  return name;
}

Event* Recorder::add_event(const Name& name, Event event) {
  const uint64_t index = add_to(header_.event_count, 1);
  if (index >= journal_.events.size()) return nullptr;
  Event& kept = journal_.events[index] = event;
  core::store_release(&kept.name, static_cast<uint16_t>(&name - journal_.names.data() + 1));
  return &kept;
}

void Recorder::add_traffic(Form form, int pe, int kind, uint32_t size_class, Tally tally) {
  Peer& peer = journal_.peers[pe];
  add_to(peer.messages[kind], tally);
  add_to(header_.sizes[form][peer.is_mapped == 0 ? 1 : 0][kind][size_class], tally);
}

void Recorder::count_message(const isomem_call& call, Form form, int kind, uint64_t bytes) {
  if (call.pe < 0 || call.pe >= header_.pes) return;
  add_traffic(form, call.pe, kind, core::size_class(bytes), {1, bytes});
  if (call.dest == nullptr || bytes < ISOMEM_BULK_BYTES) return;
  const auto dest = static_cast<uint32_t>(core::address_of(call.dest));
  const auto source = static_cast<uint32_t>(core::address_of(call.source));
  // Unlike a kernel, the CPU minds only ends that are out of step with each other.
  const bool by_kernel = form == kStream && header_.gpu_id != 0;
  if (by_kernel ? core::is_misaligned_bulk(bytes, dest | source)
                : (dest ^ source) % sizeof(core::Vector) != 0) {
    add_to(header_.misaligned[form], {1, bytes});
  }
}

void Recorder::count_collective(int handle, uint64_t shape, uint64_t bytes) {
  const isomem_state* state = state_;
  if (state == nullptr || shape == 0) return;
  const core::Team team = core::find_team(*state, handle);
  const core::Collective c{static_cast<core::Kind>(ISOMEM_SHAPE_KIND(shape) - 1),
                           ISOMEM_SHAPE_ROOT(shape)};
  if (!team.is_valid() || !c.sends(team.rank)) return;
  for (int member = 0; member < team.size; ++member) {
    if (member == team.rank || !c.receives(member)) continue;
    add_to(journal_.peers[team.pe_of(member)].collective_bytes, bytes);
  }
}

void Recorder::count_traffic(const isomem_call& call, Name& name) {
  const Form form = form_of(call);
  add_to(name.bytes, call.bytes);
  if ((call.flags & ISOMEM_CALL_SENDS) != 0) {
    count_message(call, form, call.traffic, call.bytes);  // A put's signal is part of it.
  } else if ((call.flags & ISOMEM_CALL_SIGNALS) != 0) {
    count_message(call, form, ISOMEM_TRAFFIC_SIGNAL, sizeof(uint64_t));
  }
  if ((call.flags & ISOMEM_CALL_COLLECTIVE) != 0)
    count_collective(call.team, call.shape, call.bytes);
}

void Recorder::note_team(Event& event, int handle, bool is_timed) {
  const isomem_state* state = state_;
  if (state == nullptr) return;
  const core::Team team = core::find_team(*state, handle);
  if (!team.is_valid()) return;
  event.flags |= Event::kHasTeam;
  event.peer_or_team = handle;
  event.team_size = static_cast<uint16_t>(team.size);
  if (is_timed && team.counters().timed_steps_sent != 0) event.flags |= Event::kRetry;
  event.team_key = is_timed ? ~handle : handle;  // Timed barriers meet only each other.
  for (int member = 0; member < team.size; ++member) {
    event.team_key = (event.team_key + team.pe_of(member) + 1) * 0x9e3779b97f4a7c15;
  }
}

StreamTimer* Recorder::note_stream(Event& event, void* stream) {
  const std::lock_guard lock(gpu_mutex_);
  if (streams_.size() < UINT16_MAX) streams_.try_emplace(stream, streams_.size() + 1);
  const auto found = streams_.find(stream);
  if (found != streams_.end()) event.stream = found->second;
  if (!timer_ || !timer_->is_capturing(stream)) return timer_.get();
  event.flags |= Event::kCaptured;
  ++header_.captured_calls;
  return nullptr;
}

Recorder::Visit Recorder::begin(const isomem_call& call) {
  const Form form = form_of(call);
  Name& name = find_name(call.name, call.purpose, form);
  add_to(name.calls, 1);

  Event event{.bytes = call.bytes, .thread = thread_id()};
  if ((call.flags & (ISOMEM_CALL_SENDS | ISOMEM_CALL_SIGNALS)) != 0) {
    event.flags |= Event::kHasPeer;
    event.peer_or_team = call.pe;
  }
  if ((call.flags & ISOMEM_CALL_COLLECTIVE) != 0) {
    note_team(event, call.team, (call.flags & ISOMEM_CALL_TIMED) != 0);
  }
  StreamTimer* timer = nullptr;
  if (form == kStream) try_gpu([&] { timer = note_stream(event, call.stream); });

  Visit visit{.name = &name, .event = add_event(name, event), .call = call};
  if (timer != nullptr) {
    try_gpu([&] { visit.timing = timer->start(call.stream, {&name, visit.event}); });
    if (visit.timing == nullptr) add_to(header_.untimed_stream_calls, 1);
  }
  // Last, so that the call is not charged with the work above.
  visit.start = call.started_ns != 0 ? static_cast<int64_t>(call.started_ns) : now_ns();
  if (visit.event != nullptr) core::store_relaxed(&visit.event->start, visit.start);
  core::store_relaxed(&name.last_start, visit.start);
  __atomic_fetch_add(&name.open_calls, 1, __ATOMIC_RELEASE);
  return visit;
}

void Recorder::end(const Visit& visit, bool failed) {
  const int64_t end = now_ns();
  __atomic_fetch_sub(&visit.name->open_calls, 1, __ATOMIC_RELAXED);
  if (visit.event != nullptr) core::store_relaxed(&visit.event->end, end);
  add_to(visit.name->host_ns, end - visit.start);
  raise_to(visit.name->longest_ns, end - visit.start);
  // Before the timer, which may then set a flag from another thread.
  if (failed && visit.event != nullptr) visit.event->flags |= Event::kFailed;
  if (visit.timing != nullptr) try_gpu([&] { timer_->stop(visit.timing); });
  if (!failed) count_traffic(visit.call, *visit.name);
}

void Recorder::take_arrivals() {
  const isomem_traffic totals = counters_->read_totals();
  const uint64_t logged = std::min(totals.arrival_count, totals.arrival_capacity);
  header_.dropped_arrivals = totals.arrival_count - logged;
  for (const isomem_arrival& arrival : counters_->read_arrivals(arrivals_read_, logged)) {
    if (arrival.ns == 0) return;  // A kernel is just writing it.
    ++arrivals_read_;
    Name& name =
        find_name(kernel_collective_name(arrival.shape), ISOMEM_PURPOSE_COLLECTIVE, kKernel);
    add_to(name.calls, 1);
    add_to(name.bytes, arrival.bytes);
    Event event{.start = static_cast<int64_t>(arrival.ns), .bytes = arrival.bytes};
    note_team(event, arrival.team);
    count_collective(arrival.team, arrival.shape, arrival.bytes);
    add_event(name, event);
  }
}

void Recorder::take_kernel_traffic() {
  const std::vector<isomem_peer_traffic> peers = counters_->read_peers();
  header_.misaligned[kKernel] = counters_->read_totals().misaligned;
  for (int pe = 0; pe < header_.pes; ++pe) {
    for (int kind = 0; kind < ISOMEM_TRAFFIC_KINDS; ++kind) {
      for (uint32_t size = 0; size < ISOMEM_SIZE_CLASSES; ++size) {
        add_traffic(kKernel, pe, kind, size, peers[pe].tallies[kind][size]);
      }
    }
  }
}

void Recorder::read_arrivals() {
  const std::lock_guard lock(gpu_mutex_);
  try_gpu([&] {
    if (counters_) take_arrivals();
  });
}

void Recorder::read_gpu() {
  const std::lock_guard lock(gpu_mutex_);
  try_gpu([&] {
    if (!counters_) return;
    add_to(header_.untimed_stream_calls, timer_->collect());
    take_kernel_traffic();
    take_arrivals();
    header_.kernels_are_unread = 0;
    // At an early end, kernels may fill the GPU for good.
    if (header_.ending != ISOMEM_ENDING_FINALIZE) return;
    header_.stream_to_host.add(timer_->compare_with_host());
    if (const auto fix = counters_->compare_with_host()) header_.kernel_to_host.add(*fix);
  });
}

void Recorder::release_gpu() {
  const std::lock_guard lock(gpu_mutex_);
  timer_.reset();
  counters_.reset();
}

}  // namespace isomem::profile
