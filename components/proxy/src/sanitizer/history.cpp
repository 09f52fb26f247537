// Vector clocks, and the search for an earlier access that races with a new one.
#include "sanitizer/history.hpp"

#include <algorithm>
#include <cerrno>
#include <isomem/core/platform/platform.hpp>
#include <utility>

namespace isomem::sanitizer {
namespace {

constexpr uint64_t kAccessesPerChunk = 64;

struct Range {
  bool overlaps(const Access& access) const { return begin < access.end && access.begin < end; }

  uint64_t begin;
  uint64_t end;
};

bool is_on_word(const Access& access) { return access.use >= Use::kWordRead; }

// For two accesses that overlap: whether their order matters.
bool conflict(const Access& a, const Access& b) {
  if (!a.writes() && !b.writes()) return false;
  if (!is_on_word(a) || !is_on_word(b)) return true;
  if (a.use == Use::kWordWrite && b.use == Use::kWordWrite) {
    return a.value != b.value || a.begin != b.begin || a.end != b.end;
  }
  // One PE may poll a word that another puts, or take a lock that another frees with a put.
  return (a.use == Use::kWordWrite || b.use == Use::kWordWrite) && a.origin == b.origin;
}

// Whether every access before `earlier` that could race with `later` has been checked against it.
bool stands_for(const Access& earlier, const Access& later) {
  if (earlier.begin > later.begin || earlier.end < later.end) return false;
  return earlier.use == Use::kWrite ||
         (earlier.use == later.use && earlier.origin == later.origin &&
          earlier.follows_fences == later.follows_fences && earlier.queue == later.queue);
}

void join(std::span<uint64_t> clock, std::span<const uint64_t> other) {
  for (size_t pe = 0; pe < clock.size(); ++pe) clock[pe] = std::max(clock[pe], other[pe]);
}

// The mutex is robust, so a PE that dies with it does not hang the others.
void make_shared_mutex(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

// It is held for microseconds, which is less than a sleep would cost.
History::Lock lock_shared_mutex(pthread_mutex_t& mutex) {
  constexpr int kSpins = 200;
  int status = pthread_mutex_trylock(&mutex);
  for (int spins = 0; status == EBUSY && spins < kSpins; ++spins) {
    core::pause();
    status = pthread_mutex_trylock(&mutex);
  }
  if (status == EBUSY) status = pthread_mutex_lock(&mutex);
  if (status == EOWNERDEAD) pthread_mutex_consistent(&mutex);
  return {&mutex, pthread_mutex_unlock};
}

}  // namespace

// One PE's part. Its clock follows it, and then its number of arrivals for each counter.
struct History::Shared {
  // The newest accesses replace the oldest, a chunk at a time.
  struct Chunk {
    Range span;                       // Of all its accesses, so that a search can skip it.
    Range ranges[kAccessesPerChunk];  // Kept together, so that a search reads few cache lines.
    Access accesses[kAccessesPerChunk];
  };

  static uint64_t chunk_of(uint64_t number) { return number % kAccessesKept / kAccessesPerChunk; }

  pthread_mutex_t heap_mutex;
  pthread_mutex_t mutex;  // This and the next two are used only in the node's first PE.
  bool has_other_sync;
  bool has_reported;
  uint64_t oldest;
  uint64_t count;
  Chunk chunks[kAccessesKept / kAccessesPerChunk];
};

uint64_t History::shared_bytes(int32_t pes, uint32_t team_capacity) {
  return sizeof(Shared) + (pes + uint64_t{kCountersPerTeam} * team_capacity) * sizeof(uint64_t);
}

History::History(int32_t me, std::span<void* const> shared) : me_(me) {
  for (void* part : shared) shared_.push_back(static_cast<Shared*>(part));
  first_ = *std::ranges::find_if(shared_, [](const Shared* part) { return part != nullptr; });
  make_shared_mutex(shared_[me]->heap_mutex);
  make_shared_mutex(shared_[me]->mutex);
}

History::Lock History::lock() { return lock_shared_mutex(first_->mutex); }

History::Lock History::lock_heap(int32_t pe) {
  return lock_shared_mutex((shared_[pe] != nullptr ? shared_[pe] : first_)->heap_mutex);
}

// Clocks mean nothing in a job of several nodes, so this PE's own stands in for a missing one.
std::span<uint64_t> History::clock_of(int32_t pe) const {
  return {reinterpret_cast<uint64_t*>(shared_[shared_[pe] != nullptr ? pe : me_] + 1),
          shared_.size()};
}

uint64_t& History::arrival_of(int32_t pe, uint32_t counter) const {
  return *(clock_of(pe).data() + shared_.size() + counter);
}

uint64_t History::tick(int32_t pe) { return ++clock_of(pe)[pe]; }

Access* History::find(Id id) {
  if (id.shared == nullptr || id.number < id.shared->oldest) return nullptr;
  return &id.shared->chunks[Shared::chunk_of(id.number)].accesses[id.number % kAccessesPerChunk];
}

bool History::is_known(const Access& access) const {
  const auto has_reached = [&](int32_t pe, uint64_t stamp) {
    return stamp != 0 && (pe == me_ || first_->has_other_sync || clock_of(me_)[pe] >= stamp);
  };
  return has_reached(access.origin, access.completed_at) ||
         has_reached(access.target, access.announced_at);
}

bool History::is_known(Id id) {
  const Lock held = lock();
  const Access* access = find(id);
  return access == nullptr || is_known(*access);
}

std::optional<Access> History::find_race(const Shared& shared, const Access& access) const {
  for (uint64_t number = shared.count; number-- > shared.oldest;) {
    const Shared::Chunk& chunk = shared.chunks[Shared::chunk_of(number)];
    if (!chunk.span.overlaps(access)) {
      number -= number % kAccessesPerChunk;
      continue;
    }
    if (!chunk.ranges[number % kAccessesPerChunk].overlaps(access)) continue;
    const Access& earlier = chunk.accesses[number % kAccessesPerChunk];
    if (earlier.owner != access.owner) continue;
    const bool is_fenced =
        earlier.origin == me_ && access.follows_fences &&
        (earlier.fenced_queue == access.queue || earlier.fenced_queue == ISOMEM_ALL_QUEUES);
    if (conflict(earlier, access) && !is_fenced && !is_known(earlier)) return earlier;
    if (stands_for(earlier, access)) break;
  }
  return std::nullopt;
}

std::optional<Access> History::add(const Access& access, Id& id) {
  const Lock held = lock();
  Shared& shared = shared_[access.owner] != nullptr ? *shared_[access.owner] : *first_;
  if (const std::optional<Access> race = find_race(shared, access)) return race;

  id = {&shared, shared.count++};
  Shared::Chunk& chunk = shared.chunks[Shared::chunk_of(id.number)];
  const bool opens_chunk = id.number % kAccessesPerChunk == 0;
  if (opens_chunk && id.number >= kAccessesKept) shared.oldest += kAccessesPerChunk;
  const Range range = chunk.ranges[id.number % kAccessesPerChunk] = {access.begin, access.end};
  const Range others = opens_chunk ? range : chunk.span;
  chunk.span = {std::min(others.begin, range.begin), std::max(others.end, range.end)};
  Access& added = *find(id) = access;
  if (access.progress == Progress::kComplete) added.completed_at = tick(me_);
  // The arrival is the next tick, and no call tells of the return. So it is the tick after that.
  if (access.progress == Progress::kInCollective) added.completed_at = clock_of(me_)[me_] + 2;
  return std::nullopt;
}

void History::fence(std::span<const Id> ids, uint8_t queue) {
  const Lock held = lock();
  for (const Id id : ids) {
    if (Access* access = find(id)) access->fenced_queue = queue;
  }
}

void History::complete(std::span<const Id> ids) {
  if (ids.empty()) return;
  const Lock held = lock();
  const uint64_t now = tick(me_);
  for (const Id id : ids) {
    Access* access = find(id);
    if (access != nullptr && access->completed_at == 0) access->completed_at = now;
  }
}

VectorClock History::release() {
  const Lock held = lock();
  tick(me_);
  return {clock_of(me_).begin(), clock_of(me_).end()};
}

void History::announce(int32_t target, const VectorClock& clock, std::span<const Id> ids) {
  const Lock held = lock();
  join(clock_of(target), clock);
  const uint64_t now = tick(target);
  for (const Id id : ids) {
    Access* access = find(id);
    if (access != nullptr && access->announced_at == 0) access->announced_at = now;
  }
}

// The owner may have set the word with a plain store, at any time up to now.
void History::acquire(int32_t pe) {
  const Lock held = lock();
  tick(pe);
  join(clock_of(me_), clock_of(pe));
}

// Of any two members, the one that arrives later makes the exchange.
void History::arrive(uint32_t counter, uint64_t number, std::span<const isomem_member> members) {
  const Lock held = lock();
  tick(me_);
  arrival_of(me_, counter) = number + 1;
  const auto has_arrived = [&](int32_t pe) { return arrival_of(pe, counter) > number; };
  for (const isomem_member& member : members) {
    if (has_arrived(member.pe)) join(clock_of(me_), clock_of(member.pe));
  }
  for (const isomem_member& member : members) {
    if (has_arrived(member.pe)) join(clock_of(member.pe), clock_of(me_));
  }
}

void History::forget_arrivals(uint32_t team) {
  const Lock held = lock();
  std::fill_n(&arrival_of(me_, team * kCountersPerTeam), kCountersPerTeam, 0);
}

bool History::assume_other_sync() {
  const Lock held = lock();
  return !std::exchange(first_->has_other_sync, true);
}

bool History::has_other_sync() {
  const Lock held = lock();
  return first_->has_other_sync;
}

bool History::claim_report() {
  const Lock held = lock();
  return !std::exchange(first_->has_reported, true);
}

}  // namespace isomem::sanitizer
