// A kernel's way to the proxy: the producing half of the ring. Any number of threads may be in it.
// It compiles for the CPU too, where tests run it.
#pragma once

#include <isomem/abi/ring.h>

#include <isomem/core/proxy/ring_platform.hpp>
#include <isomem/core/rma/submission.hpp>

ISOMEM_BEGIN_CORE

// Up to these sizes, the thread moves the bytes sooner than the proxy could start a copy.
inline constexpr uint64_t kMaxCarriedPutBytes = 512;
inline constexpr uint64_t kMaxCarriedGetBytes = 64;

// One request on its way through the ring.
class RingOp : public Submission {
 public:
  // Without `addressable`, the proxy is taken not to reach the local operand of a put or get.
  ISOMEM_FN explicit RingOp(const Submission& request, bool addressable = true)
      : Submission(request),
        kind_(request_.kind),
        addressable_(addressable),
        carried_(false),
        awaits_reply_(false) {}

  // Takes one step, and says whether it got anywhere.
  ISOMEM_FN bool ring_step() {
    switch (stage_) {
      case Stage::kPlan: plan(); return true;
      case Stage::kTakeMailbox: return take_mailbox();
      case Stage::kAwaitSlot: return await_slot();
      case Stage::kStoreTail: store_tail(); return true;
      case Stage::kStoreHead: store_head(); return true;
      case Stage::kAwaitReply: return take_reply();
      case Stage::kUnpack: unpack(); return true;
      default: return false;
    }
  }

  ISOMEM_FN bool needs_proxy() const { return stage_ != Stage::kDone; }

  // What the proxy is asked to do.
  ISOMEM_FN isomem_request proxy_request() const {
    if (is_inner_quiet()) return {kind_, 0, 0, 0, scope_pe(), 0, 0, 0, scope_queue()};
    isomem_request request = request_.unpacked();
    request.kind = kind_;
    return request;
  }
  // For a caller that has had the proxy do that in another way.
  ISOMEM_FN void finish(uint64_t value) {
    value_ = value;
    stage_ = Stage::kDone;
  }

#if ISOMEM_ON_GPU
  // After a step that got nowhere. It does what spin_until would, with less stack.
  ISOMEM_FN void note_idle_turn(int32_t awaited_pe) {
    if (++idle_turns_ % kTurnsPerLook != 0) return;
    const uint32_t ticks = ticks_to_report(call(), timer_);
    if (ticks == 0) return;
    post_report(call(), {ISOMEM_CAUSE_WAITING_PROXY, request_.kind, awaited_pe}, Urgency::kWaiting,
                ticks);
  }
#endif

 protected:
  // Starts again, with the request's own kind or with a QUIET that must come before it.
  ISOMEM_FN void restart(uint8_t kind) {
    kind_ = kind;
    stage_ = Stage::kPlan;
  }

 private:
  enum class Stage : uint8_t {
    kPlan,
    kTakeMailbox,
    kAwaitSlot,
    kStoreTail,
    kStoreHead,
    kAwaitReply,
    kUnpack,
    kDone
  };

  ISOMEM_FN isomem_ring& ring() const { return *const_cast<isomem_ring*>(state().ring); }
  ISOMEM_FN uint32_t mailbox_index() const { return mail_ % ISOMEM_RING_MAILBOXES; }
  ISOMEM_FN isomem_mailbox& mailbox() const { return ring().host->mailboxes[mailbox_index()]; }

  // A quiet before a request on the default queue covers everything, since only such a quiet makes
  // the next one free.
  ISOMEM_FN bool is_inner_quiet() const {
    return kind_ == ISOMEM_REQUEST_QUIET && request_.kind < ISOMEM_REQUEST_FENCE;
  }
  ISOMEM_FN bool is_widened() const {
    return is_inner_quiet() && request_.queue == ISOMEM_DEFAULT_QUEUE;
  }
  ISOMEM_FN int16_t scope_pe() const {
    return is_widened() ? int16_t{ISOMEM_ALL_PES} : request_.pe;
  }
  ISOMEM_FN uint8_t scope_queue() const {
    return is_widened() ? uint8_t{ISOMEM_ALL_QUEUES} : request_.queue;
  }
  ISOMEM_FN bool is_ordered() const {
    return has(ISOMEM_REQUEST_ORDERED) && kind_ != ISOMEM_REQUEST_QUIET;
  }

  // Memory that the proxy cannot address is small, so 32 bits count what is left of it.
  ISOMEM_FN int32_t carried_bytes(int32_t most) const {
    return smaller(static_cast<int32_t>(request_.extent), most);
  }

  ISOMEM_FN void plan() {
    stage_ = Stage::kDone;
    bool waits = has(ISOMEM_REQUEST_BLOCKING);
    bool carried = false;
    bool releases = is_ordered();
    if (kind_ <= ISOMEM_REQUEST_GET) {
      const bool is_put = kind_ == ISOMEM_REQUEST_PUT;
      if (request_.extent == 0) return;
      carried = !addressable_ || !proxy_can_address(request_.operand) ||
                request_.extent <= (is_put ? kMaxCarriedPutBytes : waits * kMaxCarriedGetBytes);
      // The proxy's copy must follow this thread's accesses, and those of any it has heard from.
      releases |= !carried;
      if (carried) waits = !is_put;
      if (carried && is_put) kind_ = ISOMEM_REQUEST_PUT_BYTES;
    } else {
      if (kind_ >= ISOMEM_REQUEST_FENCE && !needs_ordering()) return;
      if (kind_ != ISOMEM_REQUEST_ATOMIC) {
        waits = kind_ != ISOMEM_REQUEST_PUT_VALUE && kind_ != ISOMEM_REQUEST_FENCE;
      }
    }
    if (releases) fence_release();
    carried_ = carried;
    awaits_reply_ = waits;
    waits ? choose_mailbox() : queue_for_slots();
  }

  // A fence, quiet or flush is free when all is known to be complete.
  ISOMEM_FN bool needs_ordering() {
    const uint64_t settled = load_polled(&ring().settled);
    if (settled >= load_relaxed(&ring().tickets)) {
      acquire_polled();
      return false;
    }
    // Later stores to a mapped peer would overtake an update that is on its way through the proxy.
    if (kind_ == ISOMEM_REQUEST_FENCE && load_relaxed(&ring().mapped_updates) > settled) {
      kind_ = ISOMEM_REQUEST_QUIET;
    }
    return true;
  }

  // A mailbox is taken before a ticket, so that no slot stays empty for want of one.
  ISOMEM_FN void choose_mailbox() {
    mail_ = take_tickets(&ring().mail_tickets, 1) % ISOMEM_RING_MAILBOXES;
    count_ = 0;
    stage_ = Stage::kTakeMailbox;
  }

  // A mailbox that is held is passed over, since its holder may be waiting for a stalled PE.
  ISOMEM_FN bool take_mailbox() {
    uint64_t* const turns = &ring().mail_turns[mail_];
    const uint64_t seen = load_relaxed(turns);
    if (seen % 2 != 0 || modify<ISOMEM_ATOMIC_COMPARE_SWAP, true>(turns, seen + 1, seen) != seen) {
      mail_ = (mail_ + 1 + 2 * rotation()) % ISOMEM_RING_MAILBOXES;
      if (count_ < 9) ++count_;
      backoff(64U << count_);
      return false;
    }
    mail_ += seen / 2 % 2 * ISOMEM_RING_MAILBOXES;
    count_ = 0;
    queue_for_slots();
    return true;
  }

  ISOMEM_FN void queue_for_slots() {
    const bool in_slots = kind_ == ISOMEM_REQUEST_PUT_BYTES;
    const uint32_t slots = in_slots ? (static_cast<uint32_t>(request_.extent) + 15) / 16 : 1;
    ticket_ = take_tickets(&ring().tickets, slots);
    stage_ = Stage::kAwaitSlot;
    if (kind_ == ISOMEM_REQUEST_ATOMIC && !awaits_reply_ &&
        state().heap_offsets[request_.pe] != ISOMEM_UNMAPPED) {
      raise_relaxed(&ring().mapped_updates, ticket_ + 1);
    }
  }

  // Of the threads that find the ring full, only the first in line looks across the bus.
  ISOMEM_FN bool await_slot() {
    const auto ahead = static_cast<int64_t>(ticket_ - load_relaxed(&ring().consumed));
    if (ahead < ISOMEM_RING_SLOTS) {
      stage_ = Stage::kStoreTail;
    } else if (ahead == ISOMEM_RING_SLOTS) {
      raise_relaxed(&ring().consumed, load_relaxed(&ring().host->consumed));
    } else {
      backoff(static_cast<uint32_t>(ahead) - ISOMEM_RING_SLOTS);
    }
    return ahead < ISOMEM_RING_SLOTS;
  }

  ISOMEM_FN Vector tail() {
    if (!carried_) return {request_.operand, request_.extent};
    if (awaits_reply_) {
      return {address_of(mailbox().data),
              static_cast<uint64_t>(carried_bytes(ISOMEM_RING_MAILBOX_BYTES))};
    }
    request_.width = carried_bytes(16);
    const uint64_t low = gather_bytes(request_.operand, request_.width);
    return {low, gather_bytes(request_.operand + 8, request_.width - 8)};
  }

  ISOMEM_FN void store_tagged(isomem_ring_pair* slots, Vector pair) const {
    const auto position = static_cast<uint32_t>(ticket_);
    const uint64_t tag = ~(position / ISOMEM_RING_SLOTS) & 1;
    store_flagged(reinterpret_cast<Vector*>(slots + position % ISOMEM_RING_SLOTS),
                  {(pair.low & ~uint64_t{1}) | tag, (pair.high & ~uint64_t{1}) | tag});
  }

  ISOMEM_FN void store_tail() {
    const Vector words = tail();
    displaced_bits_ = (words.low & 1) << ISOMEM_SLOT_OPERAND_BIT | (words.high & 1)
                                                                       << ISOMEM_SLOT_EXTENT_BIT;
    store_tagged(ring().host->tails, words);
    const uint64_t segment = ticket_ / ISOMEM_RING_SEGMENT_SLOTS;
    store_relaxed(&ring().host->marks[segment % ISOMEM_RING_SEGMENT_MARKS], segment + 1);
    stage_ = Stage::kStoreHead;
  }

  ISOMEM_FN void store_head() {
    const uint32_t flags =
        is_ordered() * ISOMEM_REQUEST_ORDERED | awaits_reply_ * ISOMEM_REQUEST_BLOCKING;
    const uint32_t what = displaced_bits_ | kind_ << ISOMEM_SLOT_KIND | flags << ISOMEM_SLOT_FLAGS |
                          request_.width << ISOMEM_SLOT_WIDTH |
                          request_.atomic << ISOMEM_SLOT_ATOMIC | mail_ << ISOMEM_SLOT_MAIL;
    const uint32_t where =
        static_cast<uint16_t>(scope_pe()) | scope_queue() << (ISOMEM_SLOT_QUEUE - ISOMEM_SLOT_PE);
    store_tagged(ring().host->heads,
                 {uint64_t{where} << ISOMEM_SLOT_PE | what, request_.symmetric << 1});
    stage_ = awaits_reply_ ? Stage::kAwaitReply : Stage::kDone;
    if (kind_ == ISOMEM_REQUEST_PUT_BYTES && static_cast<uint32_t>(request_.extent) > 16) {
      skip(16);
      ++ticket_;
      stage_ = Stage::kAwaitSlot;
    }
  }

  ISOMEM_FN bool take_reply() {
    const Vector reply = load_flagged(reinterpret_cast<Vector*>(&mailbox().reply));
    const uint32_t stale = mail_ / ISOMEM_RING_MAILBOXES;
    if (((reply.low ^ stale) & (reply.high ^ stale) & 1) == 0) return false;
    value_ = reply.low >> 32 | reply.high >> 32 << 32;
    if ((reply.low & ISOMEM_REPLY_FAILED) != 0) fail(call(), {ISOMEM_CAUSE_JOB_ENDED});
    stage_ = Stage::kUnpack;
    acquire_flagged();
    if (kind_ == ISOMEM_REQUEST_PUT || kind_ == ISOMEM_REQUEST_FLUSH) return true;

    // Any other request that finds all earlier ones complete leaves it so, and the next quiet is
    // free.
    const bool covers_all = scope_pe() == ISOMEM_ALL_PES && scope_queue() == ISOMEM_ALL_QUEUES;
    if (covers_all || load_relaxed(&ring().settled) == ticket_) {
      raise_release(&ring().settled, ticket_ + 1);
    }
    return true;
  }

  // A carried get comes through one mailbox after another, and leaves each 16 bytes a step.
  ISOMEM_FN void unpack() {
    if (carried_) {
      const Vector data = load_data(reinterpret_cast<Vector*>(mailbox().data) + count_);
      scatter_bytes(request_.operand, carried_bytes(16), data.low);
      scatter_bytes(request_.operand + 8, carried_bytes(16) - 8, data.high);
      skip(carried_bytes(16));
      carried_ = request_.extent != 0;
      if (carried_ && ++count_ < ISOMEM_RING_MAILBOX_BYTES / sizeof(Vector)) return;
    }
    uint64_t* const turns = &ring().mail_turns[mailbox_index()];
    raise_release(turns, load_relaxed(turns) + 1);
    stage_ = Stage::kDone;
    if (carried_) choose_mailbox();
  }

  uint64_t ticket_ = 0;
#if ISOMEM_ON_GPU
  StallTimer timer_;
  uint16_t idle_turns_ = 0;
#endif
  uint16_t mail_ = 0;  // As in the slot.
  uint8_t count_ = 0;  // Of mailboxes that were found held; then of vectors unpacked from this one.
  uint8_t kind_;       // As in the slot.
  uint8_t displaced_bits_ = 0;  // Those of the tail that gave way to tags.
  Stage stage_ = Stage::kPlan;
  bool addressable_ : 1;
  // The thread moves the bytes itself: in slots for a put, by mailbox for a get.
  bool carried_ : 1;
  bool awaits_reply_ : 1;
};

ISOMEM_FN bool is_done(const RingOp& op) { return !op.needs_proxy(); }
ISOMEM_FN int32_t awaited_pe(RingOp& op) { return op.request().pe; }

ISOMEM_COLD bool take_ring_step(OnStack<RingOp> own_op) {
  limit_registers();
  RingOp& op = own_op;
  return op.ring_step();
}

#if ISOMEM_ON_GPU

template <class Op>
ISOMEM_COLD void note_idle_turn(OnStack<Op> own_op) {
  limit_registers();
  Op& op = own_op;
  op.note_idle_turn(awaited_pe(op));
}

// Runs the request to its end. `step` advances it, or says that it has to wait.
template <class Op, class Step>
ISOMEM_FN uint64_t run_to_end(Op& op, Step step) {
  ISOMEM_NO_UNROLL
  while (!is_done(op)) {
    if (!step()) note_idle_turn<Op>(op);
  }
  return op.value();
}

#else

template <class Op, class Step>
uint64_t run_to_end(Op& op, Step step) {
  spin_until(
      op.call(),
      [&] {
        while (!is_done(op) && step()) continue;
        return is_done(op);
      },
      [&] {
        return Diagnostic{ISOMEM_CAUSE_WAITING_PROXY, op.request().kind, awaited_pe(op)};
      });
  return op.value();
}

#endif

template <Doubles = Doubles::kNo>
ISOMEM_FN uint64_t run_request(RingOp& op) {
  return run_to_end(op, [&] { return take_ring_step(op); });
}

ISOMEM_FN uint64_t ring_request(const Call& call, const isomem_request& request, bool addressable) {
  RingOp op({call, request}, addressable);
  return run_request(op);
}

ISOMEM_END_CORE
