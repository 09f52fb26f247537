// The first steps of every IbgdaOp: they choose the NIC or the proxy, a QP, and a sequence.
#pragma once

#include <isomem/core/ibgda/regions.hpp>
#include <isomem/core/ibgda/transfer.hpp>

ISOMEM_BEGIN_CORE

// A transfer comes back here for each piece, because the next one may be in another region.
ISOMEM_FN void IbgdaOp::route() {
  // A fence or a flush is a full quiet, because the next request may take another QP or the proxy.
  if (request_.kind >= ISOMEM_REQUEST_FENCE) {
    restart(ISOMEM_REQUEST_QUIET);
    stage_ = Stage::kBeginQuiet;
    return;
  }
  if (request_.kind <= ISOMEM_REQUEST_GET && request_.extent == 0) {
    stage_ = Stage::kDone;
    return;
  }
  // A NIC atomic rewrites 8 bytes, so a narrower one could undo a store to the bytes beside it.
  const bool is_narrow_atomic = request_.kind == ISOMEM_REQUEST_ATOMIC && request_.width != 8;
  const bool may_post = route_ == IbgdaRoute::kNicOrProxy && !is_narrow_atomic;
  region_ = may_post ? find_region(ibgda(), request_.symmetric) : nullptr;
  if (region_ == nullptr || region_->remotes[request_.pe].address == 0) return leave_to_proxy();
  // A signal must not overtake data that went through the proxy, so the proxy is quieted first.
  if (has(ISOMEM_REQUEST_ORDERED)) restart(ISOMEM_REQUEST_QUIET);
  stage_ = Stage::kChooseQp;
}

ISOMEM_FN void IbgdaOp::choose_qp() {
  const uint32_t row = created_row();
  qp_ = qp_at(row != 0 ? row : group_number() % ibgda().qps_per_pe, request_.pe);
  if (load_relaxed(&qp_->retired) != 0) fail(call(), {ISOMEM_CAUSE_JOB_ENDED});
  compiler_barrier();
  if (request_.kind != ISOMEM_REQUEST_ATOMIC) return begin_transfer();
  stage_ = Stage::kBeginAtomic;
}

ISOMEM_END_CORE
