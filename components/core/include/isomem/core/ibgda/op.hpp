// How one request becomes work requests for the NIC.
//
// Two facts about PCIe shape it. A write is acknowledged once the peer's NIC has it, and only a
// read through that NIC pushes it on into memory. Likewise a get's completion, in host memory, can
// outrun its data until this PE's NIC has read from where the data went. Such a read is a probe.
#pragma once

#include <isomem/core/ibgda/operands.hpp>
#include <isomem/core/ibgda/send_queue.hpp>
#include <isomem/core/proxy/ring.hpp>

ISOMEM_BEGIN_CORE

// A put of this many bytes from memory that the NIC lacks still goes inline, in pieces.
inline constexpr uint32_t kMaxUnregisteredPutBytes = 256;

// One request on its way through a NIC. What the NIC cannot do goes on as a RingOp, and so does the
// quiet of the proxy that some requests need first; the NIC's stages wait while that is not done.
class NicErrand : public RingOp {
 public:
  // Without `may_post`, the NIC only keeps order, and the proxy does the work.
  ISOMEM_FN NicErrand(const Submission& request, bool may_post)
      : RingOp(request),
        may_post_(may_post),
        has_begun_(false),
        lends_(false),
        loops_(false),
        waits_(false),
        is_probe_(false) {
    post_.queue = nullptr;
    if (state().ibgda != nullptr) {
      finish(0);
      stage_ = kPlan;
    }
  }
  ISOMEM_FN NicErrand(const Call& call, const isomem_request& request, bool may_post)
      : NicErrand({call, request}, may_post) {}

  // Takes one step, unless it needs the proxy, and says whether it got anywhere.
  template <Doubles kDoubles>
  ISOMEM_FN bool step() {
    const Stage stage = stage_;
    stage_ = static_cast<Stage>(stage + 1);
    switch (stage) {
      case kPlan: plan(); break;
      case kAim: aim(); break;
      case kPlanTransfer: plan_transfer(); break;
      case kPlanAtomic: plan_atomic(); break;
      case kAwaitMailbox: return enter_mailbox() || stay(stage);
      case kChooseOperand: choose_operand<kDoubles>(); break;
      case kTakePlace: post_.take_place(); break;
      case kAwaitRoom:
      case kAwaitCompletion:
        return post_.is_complete(stage == kAwaitRoom ? post_.queue->depth : 0) || stay(stage);
      case kStoreAddresses: store_addresses(); break;
      case kStorePayload: store_payload(); break;
      case kMarkFilled: mark_filled(); break;
      case kAwaitTurn: return await_turn() || stay(stage);
      case kFindFilled: stage_ = post_.find_filled() ? kWriteRecord : kUnlock; break;
      case kWriteRecord: post_.write_record(); break;
      case kRing: post_.ring(opcode_, segment_count()); break;
      case kUnlock:
        unlock(&post_.queue->ringing);
        stage_ = kAwaitTurn;
        return post_.is_published();
      case kCompleted: acquire_polled(), stage_ = next_; break;
      case kUnpack: unpack(); break;
      case kAdvance: advance(); break;
      case kTakeAtomic: take_atomic(); break;
      case kBeginQuiet: begin_quiet(); break;
      case kSweep: sweep(); break;
      case kEndQuiet: end_quiet(); break;
      default: restart(request_.kind);
    }
    return true;
  }

  friend ISOMEM_FN bool is_done(const NicErrand& self) {
    return self.stage_ == kDone && !self.needs_proxy();
  }
  friend ISOMEM_FN int32_t awaited_pe(NicErrand& self) {
    const isomem_ibgda_queue* const queue = self.post_.queue;
    return self.needs_proxy() || queue == nullptr ? self.request_.pe : queue->pe;
  }

 private:
  // Unless it says otherwise, a stage is followed by the one below it.
  enum Stage : uint8_t {
    kPlan,
    kAim,
    kPlanTransfer,
    kPlanAtomic,
    kAwaitMailbox,
    kChooseOperand,
    kTakePlace,
    kAwaitRoom,
    kStoreAddresses,
    kStorePayload,
    kMarkFilled,
    kAwaitTurn,
    kFindFilled,
    kWriteRecord,
    kRing,
    kUnlock,
    kAwaitCompletion,
    kCompleted,
    kUnpack,
    kAdvance,
    kTakeAtomic,
    kBeginQuiet,
    kSweep,
    kEndQuiet,
    kLeaveToProxy,
    kDone
  };

  // Where a WQE's local data is, if not in a mailbox. What nobody reads goes to the last mailbox.
  enum : uint16_t { kDiscarded = ISOMEM_IBGDA_MAILBOXES, kInline, kCallersBuffer };

  ISOMEM_FN isomem_ibgda_state& nic() const { return *state().ibgda; }
  ISOMEM_FN bool stay(Stage stage) {
    stage_ = stage;
    return false;
  }
  ISOMEM_FN const uint64_t* mailbox() const {
    return reinterpret_cast<const uint64_t*>(nic().mailboxes +
                                             local_ * size_t{ISOMEM_IBGDA_MAILBOX_BYTES});
  }
  ISOMEM_FN bool is_atomic() const { return opcode_ > kNicRead; }
  ISOMEM_FN uint32_t segment_count() const {
    return local_ == kInline ? inline_request_segments(piece_.bytes) : is_atomic() ? 4 : 3;
  }

  // Queue pairs form a table with a column for each PE. The default queue has the first
  // `queues_per_pe` rows, and each queue that the program has created has one more.
  ISOMEM_FN isomem_ibgda_queue* queue_pair(uint32_t row, uint32_t pe) const {
    const uint32_t shared = nic().queues_per_pe;
    return row < shared ? nic().queues + (pe * shared + row) : nic().created[row - shared] + pe;
  }
  ISOMEM_FN bool has_own_row() const {
    return request_.queue != ISOMEM_DEFAULT_QUEUE &&
           request_.queue <= load_polled(&nic().created_count);
  }
  ISOMEM_FN uint32_t first_row() const {
    return has_own_row() ? nic().queues_per_pe + request_.queue - 1 : 0;
  }
  ISOMEM_FN uint32_t end_row() const {
    if (request_.queue == ISOMEM_ALL_QUEUES) {
      return nic().queues_per_pe + load_polled(&nic().created_count);
    }
    return nic().queues_per_pe + (has_own_row() ? request_.queue : 0);
  }

  ISOMEM_FN void quiet_proxy_then(Stage next) {
    restart(ISOMEM_REQUEST_QUIET);
    stage_ = next;
  }
  // What the NIC has begun must not be overtaken, or be under way when a blocking call returns.
  ISOMEM_FN void leave_to_proxy() {
    stage_ = has(ISOMEM_REQUEST_ORDERED) || has_begun_ ? kBeginQuiet : kLeaveToProxy;
  }

  // A fence or a flush is a quiet, since what follows may take another QP, or the other route.
  ISOMEM_FN void plan() {
    if (request_.kind >= ISOMEM_REQUEST_FENCE) return quiet_proxy_then(kBeginQuiet);
    if (request_.kind <= ISOMEM_REQUEST_GET && request_.extent == 0) {
      stage_ = kDone;
      return;
    }
    // A NIC atomic rewrites 8 bytes, so a narrower one could undo a store to the bytes beside it.
    const bool is_narrow_atomic = request_.kind == ISOMEM_REQUEST_ATOMIC && request_.width != 8;
    region_ = may_post_ && !is_narrow_atomic ? find_region(nic(), request_.symmetric) : nullptr;
    if (region_ == nullptr || region_->copies[request_.pe].address == 0) return leave_to_proxy();
    if (has(ISOMEM_REQUEST_ORDERED)) quiet_proxy_then(kAim);
  }

  ISOMEM_FN void aim() {
    const uint32_t row = has_own_row() ? first_row() : group_number() % nic().queues_per_pe;
    post_.queue = queue_pair(row, request_.pe);
    compiler_barrier();
    if (request_.kind == ISOMEM_REQUEST_ATOMIC) {
      stage_ = kPlanAtomic;
    } else if (request_.kind > ISOMEM_REQUEST_GET) {
      // A value is a transfer from or to this errand, which is always small enough for the NIC.
      value_ = request_.operand;
      request_.operand = address_of(&value_);
      request_.extent = request_.width;
      request_.flags |= ISOMEM_REQUEST_BLOCKING;
      request_.kind -= ISOMEM_REQUEST_PUT_VALUE - ISOMEM_REQUEST_PUT;
    }
    piece_.bytes = static_cast<uint32_t>(smaller<uint64_t>(
        smaller(request_.extent, region_->end - request_.symmetric), nic().most_bytes));
  }

  ISOMEM_FN void plan_transfer() {
    const isomem_ibgda_region* const own = find_region(nic(), request_.operand);
    compiler_barrier();
    const bool is_put = request_.kind == ISOMEM_REQUEST_PUT;
    const auto left = static_cast<uint32_t>(smaller<uint64_t>(request_.extent, ~0U));
    const bool blocks = has(ISOMEM_REQUEST_BLOCKING);
    opcode_ = is_put ? kNicWrite : kNicRead;
    stage_ = kTakePlace;
    next_ = kAdvance;
    waits_ = false;
    if (is_put && left <= (own != nullptr ? kMaxInlineBytes : kMaxUnregisteredPutBytes)) {
      piece_.bytes = smaller(piece_.bytes, kMaxInlineBytes);
      local_ = kInline;
    } else if (!is_put && blocks && left <= ISOMEM_IBGDA_MAILBOX_BYTES) {
      waits_ = true;
      stage_ = kAwaitMailbox;
      next_ = kUnpack;
    } else if (own != nullptr) {
      piece_ = {static_cast<uint32_t>(smaller<uint64_t>(piece_.bytes, own->end - request_.operand)),
                own->local_key};
      local_ = kCallersBuffer;
      lends_ = true;
    } else {
      leave_to_proxy();
    }
    // Requests complete in order, so the last one speaks for all that lent the caller's buffer.
    if (lends_ && blocks && piece_.bytes == left) waits_ = true;
  }

  ISOMEM_FN void unpack() {
    uint64_t bytes = 0;
    ISOMEM_NO_UNROLL
    for (uint32_t at = 0; at < piece_.bytes; ++at, bytes >>= 8) {
      if (at % 8 == 0) bytes = load_relaxed(mailbox() + at / 8);
      reinterpret_cast<uint8_t*>(request_.operand)[at] = static_cast<uint8_t>(bytes);
    }
    unlock(&nic().mailbox_locks[local_]);
  }

  ISOMEM_FN void advance() {
    skip(piece_.bytes);
    has_begun_ = true;
    stage_ = kPlan;
    if (request_.extent == 0 && lends_ && waits_ && request_.kind == ISOMEM_REQUEST_GET) {
      probe_own_memory_then(kDone);
    }
  }

  // The NIC adds to a 64-bit word, and compares and swaps it. Any other atomic is a loop of the
  // latter on the word that holds the operand, with `value_` as its guess.
  ISOMEM_FN void plan_atomic() {
    const bool adds = request_.atomic == ISOMEM_ATOMIC_ADD;
    const bool swaps = request_.atomic == ISOMEM_ATOMIC_COMPARE_SWAP;
    const bool fetches = request_.atomic == ISOMEM_ATOMIC_FETCH;
    if (fetches) request_.operand = 0;
    opcode_ = adds || fetches ? kNicFetchAdd : kNicCompareSwap;
    loops_ = !adds && !swaps && !fetches;
    value_ = swaps ? request_.extent : 0;
    waits_ = loops_ || has(ISOMEM_REQUEST_BLOCKING);
    next_ = waits_ ? kTakeAtomic : kDone;
    if (waits_) return;
    local_ = kDiscarded;
    stage_ = kChooseOperand;
  }

  // Loops on one word would only defeat each other, so they queue for one mailbox.
  ISOMEM_FN bool enter_mailbox() {
    const uint32_t word = static_cast<uint32_t>(request_.symmetric) / 8 + 61 * request_.pe;
    local_ = (loops_ ? word : pseudo_random() + thread_number()) % ISOMEM_IBGDA_MAILBOXES;
    if (!try_to_lock(&nic().mailbox_locks[local_])) {
      backoff(1000);
      return false;
    }
    if (!is_atomic()) stage_ = kTakePlace;
    return true;
  }

  template <Doubles kDoubles>
  ISOMEM_FN void choose_operand() {
    atomic_operand_ = loops_ ? after_atomic<kDoubles>(value_, request_) : request_.operand;
    // A loop that has seen the word, and would leave it as it is, has taken effect already.
    if (has_begun_ && atomic_operand_ == value_) end_atomic();
  }

  ISOMEM_FN void take_atomic() {
    const uint64_t guess = value_;
    value_ = load_relaxed(mailbox());
    has_begun_ = true;
    stage_ = kChooseOperand;
    if (!loops_ || value_ == guess) end_atomic();
  }

  ISOMEM_FN void end_atomic() {
    unlock(&nic().mailbox_locks[local_]);
    stage_ = kDone;
  }

  ISOMEM_FN void store_addresses() const {
    const bool fenced = has(ISOMEM_REQUEST_ORDERED) && opcode_ == kNicWrite;
    post_.store_control(opcode_, segment_count(),
                        (waits_ ? kNicSignalled : 0) | (fenced ? kNicFenced : 0));
    const isomem_ibgda_place& place = is_probe_ ? post_.queue->probe : region_->copies[request_.pe];
    const uint64_t address = place.address + (is_probe_ ? 0 : request_.symmetric - region_->start);
    post_.store_segment(1, remote_segment(address, place.key));
  }

  ISOMEM_FN void store_payload() const {
    if (local_ == kInline) {
      const auto part = [&](int32_t at, int32_t most) {
        return gather_bytes(request_.operand + at,
                            smaller(static_cast<int32_t>(piece_.bytes) - at, most));
      };
      post_.store_segment(2, {inline_header(piece_.bytes) | part(0, 4) << 32, part(4, 8)});
      if (piece_.bytes > 12) post_.store_segment(3, {part(12, 8), part(20, 4)});
    } else if (local_ == kCallersBuffer) {
      post_.store_segment(2, data_segment(request_.operand, piece_.key, piece_.bytes));
    } else {
      if (is_atomic()) post_.store_segment(2, atomic_segment(atomic_operand_, value_));
      post_.store_segment(is_atomic() ? 3 : 2,
                          data_segment(address_of(mailbox()), nic().mailbox_key,
                                       is_atomic() || is_probe_ ? 8 : piece_.bytes));
    }
  }

  // A completed read also flushes earlier writes, so after a read into a mailbox the next quiet
  // needs no probe of its own.
  ISOMEM_FN void mark_filled() const {
    post_.mark_filled();
    const bool reads = opcode_ == kNicRead;
    if (reads && next_ != kAdvance)
      return store_after_fence(&post_.queue->probed, post_.ticket + 1);
    modify<ISOMEM_ATOMIC_ADD, false>(&nic().posted, uint64_t{reads} << 32 | 1, uint64_t{0});
  }

  ISOMEM_FN bool await_turn() {
    if (!post_.is_published()) return try_to_lock(&post_.queue->ringing);
    stage_ = waits_ ? kAwaitCompletion : next_;
    return true;
  }

  // A quiet covers the QPs of the request's PE and queue.
  ISOMEM_FN void begin_quiet() {
    value_ = load_polled(&nic().posted);
    const uint64_t news = value_ ^ load_polled(&nic().quieted);
    acquire_polled();
    lends_ = news >> 32 != 0;
    rewind(kProbing);
    if (news == 0) leave_quiet();
  }

  // It probes every QP that needs it, and only then waits for each in turn.
  enum Phase : uint16_t { kProbing, kAwaiting, kSwept };

  ISOMEM_FN void rewind(Phase phase) {
    sweep_ = {static_cast<uint16_t>(request_.pe < 0 ? 0 : request_.pe),
              static_cast<uint16_t>(first_row()), phase};
  }

  ISOMEM_FN void sweep() {
    const Phase phase = sweep_.phase;
    if (phase == kSwept) {
      if (lends_) probe_own_memory_then(kEndQuiet);
      return;
    }
    post_.queue = queue_pair(sweep_.row, sweep_.pe);
    if (++sweep_.row == end_row()) {
      sweep_.row = first_row();
      if (request_.pe >= 0 || ++sweep_.pe == state().n_pes) rewind(static_cast<Phase>(phase + 1));
    }
    compiler_barrier();
    post_.ticket = load_relaxed(&post_.queue->tickets) - 1;
    stage_ = next_ = kSweep;
    waits_ = false;
    if (phase == kProbing) {
      if (load_polled(&post_.queue->probed) != post_.ticket + 1) probe();
    } else if (static_cast<uint32_t>(load_polled(&post_.queue->progress)) != post_.ticket + 1) {
      stage_ = kAwaitCompletion;
    }
  }

  ISOMEM_FN void end_quiet() {
    acquire_polled();
    if (request_.pe == ISOMEM_ALL_PES && request_.queue == ISOMEM_ALL_QUEUES) {
      store_release(&nic().quieted, value_);
    }
    leave_quiet();
  }

  ISOMEM_FN void leave_quiet() {
    stage_ = request_.kind >= ISOMEM_REQUEST_FENCE ? kDone : kLeaveToProxy;
  }

  ISOMEM_FN void probe_own_memory_then(Stage next) {
    post_.queue = queue_pair(first_row(), state().my_pe);
    waits_ = true;
    next_ = next;
    probe();
  }

  ISOMEM_FN void probe() {
    opcode_ = kNicRead;
    local_ = kDiscarded;
    is_probe_ = true;
    stage_ = kTakePlace;
  }

  struct Piece {
    uint32_t bytes;  // What this WQE moves.
    uint32_t key;    // The lkey of the caller's buffer.
  };
  struct Sweep {
    uint16_t pe;
    uint16_t row;
    Phase phase;
  };

  Stage stage_ = kDone;
  uint16_t local_;  // A mailbox's index, kDiscarded, kInline or kCallersBuffer.
  uint8_t opcode_;
  Stage next_;  // What follows `post_`.
  bool may_post_ : 1;
  bool has_begun_ : 1;
  bool lends_ : 1;  // The NIC has been given the address of a caller's buffer.
  bool loops_ : 1;
  bool waits_ : 1;  // For the completion of `post_`.
  bool is_probe_ : 1;
  Posting post_;
  const isomem_ibgda_region* region_;  // Holds the remote operand.
  union {
    Piece piece_;
    uint64_t atomic_operand_;
    Sweep sweep_;
  };
};

ISOMEM_END_CORE
