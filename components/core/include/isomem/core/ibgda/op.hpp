// IbgdaOp: the state of one request that a thread carries out through the NIC.
//
// It is two state machines; "How a request runs" in docs/ibgda.md has diagrams of both.
//   - A sequence decides which WQEs the request needs. route.hpp picks one of three: transfer.hpp
//     for puts and gets, atomic.hpp for atomics, and quiet.hpp for fences and quiets.
//   - post.hpp posts one WQE. A sequence starts it with post(), and pauses until it has finished.
// The base class RingOp is a third, which runs while the request, or a quiet that must come before
// it, is with the proxy. ibgda.hpp has the loop that steps all three.
#pragma once

#include <isomem/core/ibgda/send_queue.hpp>
#include <isomem/core/proxy/ring.hpp>

ISOMEM_BEGIN_CORE

// With kProxyOnly the proxy does the request, and the NIC only completes earlier WQEs before it.
enum class IbgdaRoute : uint8_t { kNicOrProxy, kProxyOnly };

class IbgdaOp : public RingOp {
 public:
  ISOMEM_FN explicit IbgdaOp(const Submission& request, IbgdaRoute route = IbgdaRoute::kNicOrProxy)
      : RingOp(request), route_(route) {
    if (state().ibgda == nullptr) return;  // Then it is a plain RingOp.
    finish(0);
    stage_ = Stage::kRoute;
  }

  ISOMEM_FN bool is_posting() const { return post_stage_ != PostStage::kIdle; }
  // The QP that the op last used, or null.
  ISOMEM_FN isomem_ibgda_qp* qp() const { return qp_; }

  // Each takes one step, and returns false if the op has to wait. Neither may be called while
  // needs_proxy(). The first is for when is_posting(), and the second for when not.
  ISOMEM_FN bool post_step();
  template <Doubles kDoubles>
  ISOMEM_FN bool sequence_step();

  // For the host, when the op is posting to a QP that has failed. A quiet goes on with its other
  // QPs, and any other request ends.
  ISOMEM_FN void abandon_qp() {
    if (stage_ == Stage::kCopyOut || stage_ == Stage::kCheckAtomic) release_bounce_buffer();
    if (stage_ < Stage::kBeginQuiet) stage_ = Stage::kDone;
    post_stage_ = PostStage::kIdle;
  }

  friend ISOMEM_FN bool is_done(const IbgdaOp& op) {
    return op.stage_ == Stage::kDone && !op.is_posting() && !op.needs_proxy();
  }
  friend ISOMEM_FN int32_t awaited_pe(IbgdaOp& op) {
    return op.needs_proxy() || op.qp_ == nullptr ? op.request_.pe : op.qp_->pe;
  }

 private:
  // What the sequence does next. sequence_step() has the function of each stage.
  enum class Stage : uint8_t {
    // route.hpp
    kRoute,
    kChooseQp,
    kHandToProxy,
    // transfer.hpp
    kPostPiece,
    kPostBouncedRead,
    kCopyOut,
    kNextPiece,
    // atomic.hpp
    kBeginAtomic,
    kPostAtomic,
    kCheckAtomic,
    // quiet.hpp
    kBeginQuiet,
    kFlushQp,
    kAwaitQp,
    kFlushOwnMemory,
    kEndQuiet,
    kDone
  };

  // How far the current WQE has come. They run in this order.
  enum class PostStage : uint8_t {
    kIdle,
    kReserve,
    kAwaitRoom,
    kWriteHeader,
    kWritePayload,
    kRingDoorbell,
    kAwaitCqe
  };

  // The local side of a WQE. A value below kDiscarded is the index of a bounce buffer that the op
  // has locked. kDiscarded is the index of the extra one, which nobody reads.
  enum : uint16_t { kDiscarded = ISOMEM_IBGDA_BOUNCE_BUFFERS, kInline, kCallersBuffer };

  // route.hpp
  ISOMEM_FN void route();
  ISOMEM_FN void choose_qp();

  // transfer.hpp
  ISOMEM_FN void begin_transfer();
  ISOMEM_FN void post_piece();
  ISOMEM_FN bool post_bounced_read();
  ISOMEM_FN void copy_out();
  ISOMEM_FN void next_piece();

  // atomic.hpp
  ISOMEM_FN bool begin_atomic();
  template <Doubles kDoubles>
  ISOMEM_FN void post_atomic();
  ISOMEM_FN void check_atomic();

  // quiet.hpp
  ISOMEM_FN void begin_quiet();
  ISOMEM_FN void visit_qp();
  ISOMEM_FN void flush_own_memory();
  ISOMEM_FN void end_quiet();
  ISOMEM_FN void leave_quiet();
  ISOMEM_FN void post_flush_read(Stage next);

  // post.hpp
  ISOMEM_FN uint32_t segment_count() const;
  ISOMEM_FN void write_header() const;
  ISOMEM_FN void write_payload() const;
  ISOMEM_FN void count_for_quiet() const;

  // Starts to post the WQE that `qp_`, `opcode_`, `local_` and the union describe. The sequence
  // goes on at `next` once the NIC has been told of it or, with `awaits_cqe_`, has completed it.
  ISOMEM_FN void post(Stage next) {
    post_stage_ = PostStage::kReserve;
    stage_ = next;
  }

  // The request must not overtake earlier WQEs if it is ordered. If the NIC has done part of it,
  // that part must be complete when a blocking call returns. Both need a quiet first.
  ISOMEM_FN void leave_to_proxy() {
    stage_ = has(ISOMEM_REQUEST_ORDERED) || has_posted_ ? Stage::kBeginQuiet : Stage::kHandToProxy;
  }

  ISOMEM_FN isomem_ibgda_state& ibgda() const { return *state().ibgda; }

  // The QPs form a table with a column for each PE. The default queue has the first `qps_per_pe`
  // rows, and each queue that the program has created has one more.
  ISOMEM_FN isomem_ibgda_qp* qp_at(uint32_t row, uint32_t pe) const {
    const uint32_t default_rows = ibgda().qps_per_pe;
    return row < default_rows ? ibgda().default_qps + (pe * default_rows + row)
                              : ibgda().created_qps[row - default_rows] + pe;
  }
  // The row of the request's queue, if that is a created one. Otherwise 0, which is a default row.
  ISOMEM_FN uint32_t created_row() const {
    const bool is_created = request_.queue != ISOMEM_DEFAULT_QUEUE &&
                            request_.queue <= load_polled(&ibgda().created_count);
    return is_created ? ibgda().qps_per_pe + request_.queue - 1 : 0;
  }

  ISOMEM_FN const uint64_t* bounce_buffer() const {
    return reinterpret_cast<const uint64_t*>(ibgda().bounce_buffers +
                                             local_ * size_t{ISOMEM_IBGDA_BOUNCE_BUFFER_BYTES});
  }
  ISOMEM_FN bool try_to_take_bounce_buffer(uint32_t hash) {
    local_ = hash % ISOMEM_IBGDA_BOUNCE_BUFFERS;
    if (try_to_lock(&ibgda().bounce_locks[local_])) return true;
    backoff(1000);
    return false;
  }
  ISOMEM_FN void release_bounce_buffer() const { unlock(&ibgda().bounce_locks[local_]); }

  // Every byte here is stack in each kernel that may use the network, so the order avoids padding.
  Stage stage_ = Stage::kDone;
  PostStage post_stage_ = PostStage::kIdle;
  IbgdaRoute route_;
  uint8_t opcode_;
  bool awaits_cqe_ = false;
  uint16_t local_;
  isomem_ibgda_qp* qp_ = nullptr;
  uint32_t wqe_index_;
  bool has_posted_ = false;           // The NIC has done a piece of the request, or one try.
  bool uses_callers_buffer_ = false;  // Some piece has given the NIC the caller's own buffer.
  bool is_cas_loop_;
  bool has_unflushed_gets_;            // For a quiet.
  const isomem_ibgda_region* region_;  // It holds the symmetric operand.

  struct Piece {
    uint32_t bytes;
    uint32_t lkey;  // Of the caller's buffer.
  };
  struct Cursor {
    uint16_t pe;
    uint16_t row;
    uint16_t first_row;
    uint16_t end_row;
  };
  union {
    Piece piece_;           // Transfer: what the current WQE moves.
    uint64_t swap_or_add_;  // Atomic: the WQE's operand. The value to compare with is `value_`.
    Cursor cursor_;         // Quiet: the next QP to visit.
  };
};

ISOMEM_END_CORE
