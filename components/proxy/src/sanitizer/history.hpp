// The happens-before logic: each PE's vector clock and the recent accesses to its heap, in memory
// that the PEs of a node share.
//
// A PE is one agent, however many threads it has. An access has two stamps: its origin's time when
// it was complete there, and its target's time when a flag that follows it arrived there. A PE
// whose clock has reached either stamp knows that the access is over.
#pragma once

#include <isomem/abi/mailbox.h>
#include <isomem/abi/state.h>
#include <pthread.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace isomem::sanitizer {

using VectorClock = std::vector<uint64_t>;

struct Caller : isomem_call_origin {
  bool is_kernel;
  uint64_t site;  // Of a host call, from the configuration's find_site; or zero.
};

// Programs synchronise through single words, so races on those follow rules of their own.
enum class Use : uint8_t { kRead, kWrite, kWordRead, kWordWrite, kAtomic };

enum class Progress : uint8_t {
  kPending,
  kComplete,
  kInCollective  // Its origin is about to arrive there, and it lasts until that call returns.
};

struct Access {
  bool writes() const { return use != Use::kRead && use != Use::kWordRead; }

  uint64_t begin;  // Offsets in the heap of `owner`.
  uint64_t end;
  int32_t owner;
  int32_t origin;
  int32_t target;  // The PE that the operation names. For a local operand it is not the owner.
  Use use;
  Progress progress;           // When it was added.
  bool follows_fences = true;  // All but a non-blocking get do.
  uint8_t queue = ISOMEM_DEFAULT_QUEUE;
  std::optional<uint8_t> fenced_queue;  // Its own, or ISOMEM_ALL_QUEUES.
  uint64_t value = 0;                   // Of a kWordWrite.
  uint64_t completed_at = 0;
  uint64_t announced_at = 0;
  Caller caller;
};

// Any PE may use its History while others use theirs.
class History {
  struct Shared;

 public:
  static constexpr uint64_t kAccessesKept = 8192;  // For each PE's heap.
  // A team counts its calls on the host and on the GPU apart, and also those with a timeout.
  static constexpr uint32_t kCountersPerTeam = 4;

  // Names an access. One that is empty, or has been forgotten, counts as known to all.
  struct Id {
    Shared* shared = nullptr;
    uint64_t number = 0;
  };
  using Lock = std::unique_ptr<pthread_mutex_t, int (*)(pthread_mutex_t*)>;

  static uint64_t shared_bytes(int32_t pes, uint32_t team_capacity);
  // See isomem_sanitizer_config for `shared`.
  History(int32_t me, std::span<void* const> shared);

  // Records an access of this PE. Returns an earlier one that races with it, if there is one.
  std::optional<Access> add(const Access& access, Id& id);
  // This PE's later updates of the same PE on `queue`, which may be all, take effect after these.
  void fence(std::span<const Id> ids, uint8_t queue);
  void complete(std::span<const Id> ids);
  bool is_known(Id id);

  // The clock for a flag to carry.
  VectorClock release();
  // From now on `target` may have seen a flag with this clock, which follows these accesses.
  void announce(int32_t target, const VectorClock& clock, std::span<const Id> ids);
  // This PE has read a word of `pe`, which may be a flag.
  void acquire(int32_t pe);
  // This PE enters collective call `number` of that counter.
  void arrive(uint32_t counter, uint64_t number, std::span<const isomem_member> members);
  // Forgets this PE's arrivals at earlier teams that had this handle.
  void forget_arrivals(uint32_t team);

  // From now on an access that has either stamp is known to all PEs, since they can tell each other
  // in ways that are not seen here. Returns false if some PE has called this already.
  bool assume_other_sync();
  bool has_other_sync();
  // True for the first PE to call it.
  bool claim_report();
  // Makes a read and a write of `pe`'s heap one atomic step among the PEs.
  Lock lock_heap(int32_t pe);

 private:
  Lock lock();
  std::span<uint64_t> clock_of(int32_t pe) const;
  uint64_t& arrival_of(int32_t pe, uint32_t counter) const;
  uint64_t tick(int32_t pe);
  static Access* find(Id id);
  bool is_known(const Access& access) const;
  std::optional<Access> find_race(const Shared& shared, const Access& access) const;

  int32_t me_;
  std::vector<Shared*> shared_;
  Shared* first_;  // It has what the node has once, and the accesses to PEs of other nodes.
};

}  // namespace isomem::sanitizer
