// Takes a PE's requests, checks each against the earlier ones, and applies fences and quiets.
#include "sanitizer/sanitizer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace isomem::sanitizer {
namespace {

// The operations that a fence, quiet or flush covers. The host's do not cover those of kernels.
struct Scope {
  bool has_target_of(const Operation& operation) const {
    return (request.pe == ISOMEM_ALL_PES || request.pe == operation.request.pe) &&
           (covers_kernels || !operation.caller.is_kernel);
  }
  bool operator()(const Operation& operation) const {
    return has_target_of(operation) &&
           (request.queue == ISOMEM_ALL_QUEUES || request.queue == operation.request.queue);
  }

  const isomem_request& request;
  bool covers_kernels;
};

bool everything(const Operation&) { return true; }

bool is_same_thread(const Caller& a, const Caller& b) {
  return a.is_kernel == b.is_kernel && a.grid == b.grid && std::ranges::equal(a.block, b.block) &&
         std::ranges::equal(a.thread, b.thread);
}

Use remote_use(const Operation& operation) {
  if (!operation.is_on_word()) return operation.writes() ? Use::kWrite : Use::kRead;
  if (!operation.writes()) return Use::kWordRead;
  return operation.request.kind == ISOMEM_REQUEST_ATOMIC ? Use::kAtomic : Use::kWordWrite;
}

}  // namespace

Sanitizer::Sanitizer(const isomem_sanitizer_config& config, proxy::Device* device, Time time)
    : config_(config),
      state_(*config.host_state),
      time_(std::move(time)),
      history_(state_.my_pe, {config.shared, static_cast<size_t>(state_.n_pes)}),
      memory_(config, device, history_),
      reporter_(config, history_),
      held_(config.seed, state_.my_pe) {}

uint64_t Sanitizer::execute(const isomem_request& request, const Caller& caller,
                            proxy::Origin origin) {
  caller_ = &caller;
  if (config_.has_other_sync != 0) history_.assume_other_sync();
  if (request.kind < ISOMEM_REQUEST_FENCE) return issue(request, caller, origin);
  const Scope scope{request, caller.is_kernel || request.operand == ISOMEM_COVERS_KERNELS};
  // A store through a peer's pointer may follow, and a fence or a quiet orders that too. Nothing
  // tells whether a kernel has such a pointer. Stores belong to no created queue.
  const auto may_store = [&] {
    return (request.queue == ISOMEM_DEFAULT_QUEUE || request.queue == ISOMEM_ALL_QUEUES) &&
           (caller.is_kernel || history_.has_other_sync());
  };
  switch (request.kind) {
    case ISOMEM_REQUEST_FENCE:
      fence(scope, request.queue);
      if (may_store()) {
        const auto is_update = [&](const Operation& held) { return scope(held) && held.writes(); };
        deliver_all(is_update);
        announce(is_update);
      }
      break;
    case ISOMEM_REQUEST_QUIET: {
      // An operation on the named queue may follow a fenced one on another.
      const auto covers = [&](const Operation& open) {
        return scope(open) ||
               (scope.has_target_of(open) && open.fenced_before_on_all != Operation::kNever);
      };
      quiet(covers, caller);
      if (caller.is_kernel) announce(covers);
      complete(covers, caller);
      break;
    }
    case ISOMEM_REQUEST_FLUSH: return_sources(scope, caller); break;
    case ISOMEM_REQUEST_ARRIVE: arrive(request, caller); return 0;
    case ISOMEM_REQUEST_NEW_TEAM: history_.forget_arrivals(request.symmetric); return 0;
    case ISOMEM_REQUEST_USE: {
      Access access = access_to(request.symmetric, request.extent, state_.my_pe, caller);
      access.use = request.operand == ISOMEM_ARGUMENT_DEST ? Use::kWrite : Use::kRead;
      access.progress = Progress::kInCollective;
      History::Id id;
      record(access, id);
      return 0;
    }
    case ISOMEM_REQUEST_FREE: check_free(request, caller); return 0;
    default: reporter_.assume_other_sync("the host has called nvshmem_ptr for a peer"); return 0;
  }
  memory_.quiet_network();
  return 0;
}

uint64_t Sanitizer::issue(const isomem_request& request, const Caller& caller,
                          proxy::Origin origin) {
  keep_within_limits();
  Operation made{.request = request, .caller = caller, .number = issued_ + 1};

  // On every cluster a PE reaches its own heap by load and store. The signals that it adds there go
  // through its proxy, so they can wait to be delivered together.
  const bool is_own =
      request.pe == state_.my_pe && !(made.only_adds() && made.has(ISOMEM_REQUEST_ORDERED));
  if (is_own) made.request.flags |= ISOMEM_REQUEST_BLOCKING;
  if (request.pe != state_.my_pe && made.has(ISOMEM_REQUEST_ORDERED)) follow_payload(made);
  ++issued_;
  const bool is_immediate = is_own || (made.fetches() && !made.is_late_get());
  if (proxy::has_local_operand(request)) take_local_operand(made, origin);
  if (request.kind == ISOMEM_REQUEST_PUT_VALUE) {
    made.data.resize(request.width);
    std::memcpy(made.data.data(), &request.operand, request.width);
  }

  Access access = access_to(request.symmetric, made.bytes(), request.pe, caller);
  access.use = remote_use(made);
  access.progress = is_immediate ? Progress::kComplete : Progress::kPending;
  access.queue = request.queue;
  access.follows_fences = !made.is_late_get();
  if (access.use == Use::kWordWrite) std::memcpy(&access.value, made.data.data(), made.bytes());
  record(access, made.remote_access);
  if (made.is_flag()) made.clock = history_.release();
  if (made.is_late_get()) {
    memory_.write(made.local, poison(request.operand, made.bytes()));
  }

  made.issued = time_.now();
  kept_bytes_ += made.data.size();
  Operation& operation = open_.emplace_back(std::move(made));
  held_.hold(&operation);
  if (!is_immediate) return 0;

  deliver([&](const Operation& held) { return &held == &operation; });
  const uint64_t result = operation.result;
  drop_data(operation);
  const Operation done = std::move(operation);
  open_.pop_back();
  if (!is_own)
    complete([&](const Operation& earlier) { return done.must_follow(earlier); }, caller);
  return result;
}

// A signal follows only its own payload. One that has none, as on a stream, follows all.
void Sanitizer::follow_payload(const Operation& signal) {
  bool has_payload = false;
  for (auto newer = open_.end(); newer != open_.begin();) {
    Operation& put = *--newer;
    if (!put.has(ISOMEM_REQUEST_SIGNALED) || put.signal != 0) continue;
    if (put.request.pe != signal.request.pe || !is_same_thread(put.caller, signal.caller)) continue;
    put.signal = signal.number;
    has_payload = true;
    if (!put.has(ISOMEM_REQUEST_PART)) break;
  }
  if (!has_payload) fence(Scope{signal.request, signal.caller.is_kernel}, signal.request.queue);
}

void Sanitizer::check_earlier_uses(const Operation& operation) {
  const isomem_request& request = operation.request;
  const Operation* last_use = nullptr;
  may_borrow_ = false;
  for (const Operation& earlier : open_) {
    may_borrow_ |= earlier.borrows_local;
    if (!earlier.borrows_local ||
        !overlap(earlier.request.operand, earlier.bytes(), request.operand, request.extent)) {
      continue;
    }
    if (earlier.is_get()) reporter_.dest_in_use(earlier, operation);
    last_use = &earlier;
  }
  if (last_use != nullptr) check_local_operand(*last_use, &operation.caller);
}

void Sanitizer::take_local_operand(Operation& operation, proxy::Origin origin) {
  const isomem_request& request = operation.request;
  if (may_borrow_) check_earlier_uses(operation);
  operation.local = memory_.locate(request.operand, origin);
  operation.borrows_local = !operation.has(ISOMEM_REQUEST_BLOCKING);
  may_borrow_ |= operation.borrows_local;
  if (operation.borrows_local && operation.local.on_device() &&
      !memory_.still_exists(operation.local, request.extent, proxy::Origin::kHost)) {
    operation.local_origin = origin;  // It is from `malloc` in a kernel.
  }
  if (memory_.is_in_heap(request.operand)) {
    Access access = access_to(request.operand, request.extent, state_.my_pe, operation.caller);
    access.target = request.pe;
    access.use = operation.is_get() ? Use::kWrite : Use::kRead;
    if (operation.is_on_word()) access.use = operation.is_get() ? Use::kAtomic : Use::kWordRead;
    access.progress = operation.borrows_local ? Progress::kPending : Progress::kComplete;
    record(access, operation.local_access);
  }
  if (!operation.is_get()) operation.data = memory_.read_source(operation.local, request.extent);
}

Access Sanitizer::access_to(uint64_t address, uint64_t bytes, int32_t owner,
                            const Caller& caller) const {
  const uint64_t offset = address - proxy::address_of(state_.heap_base);
  return {.begin = offset,
          .end = offset + bytes,
          .owner = owner,
          .origin = state_.my_pe,
          .target = owner,
          .caller = caller};
}

void Sanitizer::record(const Access& access, History::Id& id) {
  if (const std::optional<Access> earlier = history_.add(access, id)) {
    reporter_.race(*earlier, access);
  }
}

// A PE that has heard from the target that its put has arrived may reuse the source with no quiet.
// It can hear so during the comparison, so the question is asked again.
void Sanitizer::check_local_operand(const Operation& operation, const Caller* finder) {
  const auto is_free = [&] {
    return !operation.borrows_local ||
           (operation.is_delivered && history_.is_known(operation.remote_access));
  };
  if (is_free()) return;
  if (!memory_.still_exists(operation.local, operation.bytes(), operation.local_origin)) {
    if (!is_free()) reporter_.freed(operation, operation.request.operand, finder);
    return;
  }

  const Bytes untouched =
      poison(operation.request.operand, operation.is_get() ? operation.bytes() : 0);
  const Bytes& expected = operation.is_get() ? untouched : operation.data;
  const std::optional<uint64_t> offset = memory_.find_difference(operation.local, expected);
  if (offset && !is_free()) reporter_.changed(operation, *offset, finder);
}

void Sanitizer::return_sources(const Filter& covers, const Caller& caller) {
  std::vector<History::Id> ids;
  for (Operation& put : open_) {
    if (put.is_get() || !put.borrows_local || !covers(put)) continue;
    check_local_operand(put, &caller);
    put.borrows_local = false;
    if (put.is_delivered) drop_data(put);
    ids.push_back(put.local_access);
  }
  history_.complete(ids);
}

void Sanitizer::fence(const Filter& covers, uint8_t queue) {
  std::vector<History::Id> ids;
  for (Operation& open : open_) {
    uint64_t& before = queue == ISOMEM_ALL_QUEUES ? open.fenced_before_on_all : open.fenced_before;
    if (before != Operation::kNever || !open.writes() || !covers(open)) continue;
    before = issued_ + 1;
    open.fenced_before = std::min(open.fenced_before, before);
    ids.push_back(open.remote_access);
  }
  history_.fence(ids, queue);
}

// The pause lets other PEs run into the operations while they are still incomplete.
void Sanitizer::quiet(const Filter& covers, const Caller& caller) {
  return_sources(covers, caller);
  if (std::ranges::none_of(held_.held(), [&](const Operation* held) { return covers(*held); })) {
    return;
  }
  pause(quiet_delay_);
  deliver_all(covers);
}

// The operations must have been delivered.
void Sanitizer::complete(const Filter& covers, const Caller& caller) {
  return_sources(covers, caller);
  std::vector<History::Id> ids;
  open_.remove_if([&](const Operation& open) {
    if (!covers(open)) return false;
    ids.insert(ids.end(), {open.remote_access, open.local_access});
    return true;
  });
  history_.complete(ids);
}

// Many programs complete their kernels' puts with a barrier on the host, so a barrier covers all.
void Sanitizer::arrive(const isomem_request& request, const Caller& caller) {
  if ((request.flags & ISOMEM_REQUEST_BLOCKING) != 0) {
    quiet(everything, caller);
    complete(everything, caller);
    memory_.quiet_network();
  }
  overtake_held({}, caller);
  const isomem_team_state& team = state_.teams[request.symmetric];
  const uint64_t counter =
      request.symmetric * History::kCountersPerTeam + 2 * request.extent + caller.is_kernel;
  history_.arrive(counter, request.operand, {team.members, static_cast<size_t>(team.size)});
}

// The free's own barrier completes what a PE may be waiting for, and the host's blocking puts.
void Sanitizer::check_free(const isomem_request& request, const Caller& caller) {
  for (const Operation& open : open_) {
    if (open.is_flag() || open.signal != 0 || open.is_fenced()) continue;
    if (open.has(ISOMEM_REQUEST_BLOCKING) && !open.caller.is_kernel) continue;
    if (open.is_delivered && history_.is_known(open.remote_access)) continue;
    const auto check = [&](uint64_t operand) {
      if (!overlap(operand, open.bytes(), request.symmetric, request.extent)) return;
      reporter_.freed(open, std::max(operand, request.symmetric), &caller);
    };
    check(open.request.symmetric);
    if (open.borrows_local) check(open.request.operand);
  }
}

void Sanitizer::drop_data(Operation& operation) {
  kept_bytes_ -= operation.data.size();
  operation.data = Bytes();
}

// An operation that is forgotten counts as complete, so the limits cannot cause a false report.
void Sanitizer::keep_within_limits() {
  if (held_.held().size() >= kMaxHeld || kept_bytes_ > kMaxKeptBytes) deliver_all(everything);
  std::vector<History::Id> forgotten;
  const auto must_forget = [&] { return open_.size() >= kMaxOpen || kept_bytes_ > kMaxKeptBytes; };
  for (auto oldest = open_.begin(); oldest != open_.end(); oldest = open_.erase(oldest)) {
    if (must_forget()) {
      while (!oldest->is_delivered) ++oldest;
    } else if (!oldest->is_announced || !history_.is_known(oldest->remote_access)) {
      break;
    }
    forgotten.insert(forgotten.end(), {oldest->remote_access, oldest->local_access});
    drop_data(*oldest);
  }
  history_.complete(forgotten);
}

}  // namespace isomem::sanitizer
