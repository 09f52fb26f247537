// IbgdaOp's sequence for a fence, a quiet or a flush, which covers the QPs of the request's PE and
// queue. The proxy has been quieted before it starts.
//
// A CQE alone is not enough, because of PCIe. The CQE of a write says only that the peer's NIC has
// the data; a later read through that NIC forces it into memory. Likewise the CQE of a get, which
// goes to host memory, can overtake its data, until this PE's own NIC has read from the heap's
// memory. Such a read, whose result nobody wants, is a flush read.
#pragma once

#include <isomem/core/ibgda/op.hpp>

ISOMEM_BEGIN_CORE

ISOMEM_FN void IbgdaOp::begin_quiet() {
  value_ = load_polled(&ibgda().posted);
  const uint64_t changed = value_ ^ load_polled(&ibgda().quieted);
  acquire_polled();
  if (changed == 0) return leave_quiet();
  has_unflushed_gets_ = changed >> 32 != 0;
  const uint32_t row = created_row();
  uint32_t end_row = row != 0 ? row + 1 : ibgda().qps_per_pe;
  if (request_.queue == ISOMEM_ALL_QUEUES) end_row += load_polled(&ibgda().created_count);
  cursor_.pe = request_.pe < 0 ? 0 : request_.pe;
  cursor_.row = cursor_.first_row = row;
  cursor_.end_row = end_row;
  stage_ = Stage::kFlushQp;
}

// A quiet makes two passes over its QPs, one QP a step. The first posts a flush read to each QP
// that needs one, and the second waits for each QP's last WQE. So the round trips overlap.
ISOMEM_FN void IbgdaOp::visit_qp() {
  const bool flushes = stage_ == Stage::kFlushQp;
  qp_ = qp_at(cursor_.row, cursor_.pe);
  if (++cursor_.row == cursor_.end_row) {
    cursor_.row = cursor_.first_row;
    if (request_.pe >= 0 || ++cursor_.pe == state().n_pes) {
      cursor_.pe = request_.pe < 0 ? 0 : request_.pe;
      stage_ = flushes               ? Stage::kAwaitQp
               : has_unflushed_gets_ ? Stage::kFlushOwnMemory
                                     : Stage::kEndQuiet;
    }
  }
  compiler_barrier();
  const uint32_t end = load_relaxed(&qp_->next_index);
  const uint32_t done =
      flushes ? load_polled(&qp_->flushed) : static_cast<uint32_t>(load_polled(&qp_->completed));
  if (done == end || load_relaxed(&qp_->retired) != 0) return;
  if (flushes) {
    awaits_cqe_ = false;
    post_flush_read(stage_);
  } else {
    wqe_index_ = end - 1;
    post_stage_ = PostStage::kAwaitCqe;
  }
}

// Reads through the loopback QP, which forces the data of completed gets into memory. A blocking
// get ends with this too.
ISOMEM_FN void IbgdaOp::flush_own_memory() {
  const bool ends_a_get = request_.kind == ISOMEM_REQUEST_GET && request_.extent == 0;
  qp_ = qp_at(created_row(), state().my_pe);
  awaits_cqe_ = true;
  post_flush_read(ends_a_get ? Stage::kDone : Stage::kEndQuiet);
}

// Only a quiet of every QP makes the next one free. `value_` is what `posted` was at its start.
ISOMEM_FN void IbgdaOp::end_quiet() {
  acquire_polled();
  if (request_.pe == ISOMEM_ALL_PES && request_.queue == ISOMEM_ALL_QUEUES) {
    store_release(&ibgda().quieted, value_);
  }
  leave_quiet();
}

// A put, get or atomic is here only because it needed a quiet before it goes to the proxy.
ISOMEM_FN void IbgdaOp::leave_quiet() {
  stage_ = request_.kind >= ISOMEM_REQUEST_FENCE ? Stage::kDone : Stage::kHandToProxy;
}

ISOMEM_FN void IbgdaOp::post_flush_read(Stage next) {
  opcode_ = kOpcodeRdmaRead;
  local_ = kDiscarded;
  post(next);
}

ISOMEM_END_CORE
