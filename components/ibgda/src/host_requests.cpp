// Steps an IbgdaOp on the CPU, and ends it safely if its QP fails.
#include "host_requests.hpp"

#include <isomem/core/rma/route.hpp>
#include <isomem/support/services.hpp>
#include <utility>

namespace isomem::ibgda {
namespace {

// Searching a CQ for errors costs more than a poll, so a wait does it only this often.
constexpr uint32_t kPollsPerErrorCheck = 64;

// A quiet must wait for all its QPs even if one fails, so errors are kept until the end. Returns
// whether `step` succeeded.
template <class Step>
bool keep_first_failure(std::exception_ptr& failure, Step step) {
  try {
    step();
    return true;
  } catch (const support::Error&) {
    if (!failure) failure = std::current_exception();
    return false;
  }
}

}  // namespace

HostRequests::HostRequests(const isomem_ibgda_config& config, const QpSet* kernel_qps,
                           const void* scratch, ReportFailure report_failure)
    : config_(config),
      kernel_qp_set_(kernel_qps),
      scratch_(core::address_of(scratch)),
      report_failure_(std::move(report_failure)),
      state_(*config.host_state) {
  state_.report_queue = &never_aborted_;
  if (kernel_qps != nullptr) add_kernel_qps(kernel_qps->default_bank());
}

void HostRequests::add_kernel_qps(const QpBank& bank) {
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < bank.size(); ++index) {
    const QpView view(bank.qp(index));
    kernel_qps_.push_back(
        {view, bank.states() + index, bank.pe_of(index), view.newest_cqe_stamp()});
  }
}

uint64_t HostRequests::execute(const isomem_request& request) {
  if (kernel_qp_set_ == nullptr || request.kind == ISOMEM_REQUEST_ATOMIC) {
    return run(request, core::IbgdaRoute::kNicOrProxy);
  }
  if (request.kind != ISOMEM_REQUEST_QUIET) return run(request, core::IbgdaRoute::kProxyOnly);
  std::exception_ptr failure;
  quiet_kernel_qps(failure);
  keep_first_failure(failure, [&] {
    run(core::ordering_request(ISOMEM_REQUEST_QUIET), core::IbgdaRoute::kProxyOnly);
  });
  if (failure) std::rethrow_exception(failure);
  return 0;
}

uint64_t HostRequests::run(const isomem_request& request, core::IbgdaRoute route) {
  core::IbgdaOp op({core::Call{state_, ""}, request}, route);
  std::exception_ptr failure;
  uint32_t idle_polls = 0;
  core::run_to_end(op, [&] {
    if (op.needs_proxy()) {
      run_on_proxy(op, failure);
      return true;
    }
    if (core::take_ibgda_step(op)) return true;
    if (++idle_polls % kPollsPerErrorCheck == 0) abandon_qp_if_failed(op, failure);
    return false;
  });
  if (failure) std::rethrow_exception(failure);
  return op.value();
}

// Only a fence or a quiet goes on after a failure. Anything else might be a signal for lost data.
void HostRequests::run_on_proxy(core::IbgdaOp& op, std::exception_ptr& failure) const {
  const isomem_request request = op.proxy_request();
  uint64_t result = 0;
  if (!failure) {
    keep_first_failure(failure, [&] {
      support::check(config_.execute_by_proxy, config_.context, &request, &result);
    });
  }
  if (failure && op.request().kind < ISOMEM_REQUEST_FENCE) std::rethrow_exception(failure);
  op.finish(result);
}

void HostRequests::abandon_qp_if_failed(core::IbgdaOp& op, std::exception_ptr& failure) const {
  if (!op.is_posting()) return;
  isomem_ibgda_qp& qp = *op.qp();
  const QpView view(
      {.cq = qp.cq, .doorbell_record = qp.doorbell_record, .cq_size = qp.cq_size, .qpn = qp.qpn});
  const std::optional<std::string> cause = view.failure_if_drained();
  if (!cause) return;
  const support::Error error(ISOMEM_ERROR_NETWORK, report_failure_(qp.pe, *cause));
  if (!failure) failure = std::make_exception_ptr(error);
  core::store_release(&qp.retired, 1U);
  op.abandon_qp();
}

// A failed QP is retired, so that later quiets, in kernels too, can succeed without it.
void HostRequests::quiet_kernel_qps(std::exception_ptr& failure) {
  const std::lock_guard lock(mutex_);
  support::Stopwatch waited;
  for (KernelQp& qp : kernel_qps_) {
    if (qp.is_retired) continue;
    const bool succeeded = keep_first_failure(failure, [&] {
      await_kernel_wqes(qp, waited);
      flush_after(qp, qp.pe);
    });
    if (!succeeded) keep_first_failure(failure, [&] { retire(qp); });
  }
}

void HostRequests::retire_idle_kernel_qps(int32_t pe) {
  const std::lock_guard lock(mutex_);
  for (KernelQp& qp : kernel_qps_) {
    if (qp.pe == pe && !qp.is_retired && qp.view.has_completed(qp.view.published())) retire(qp);
  }
}

void HostRequests::await_kernel_wqes(const KernelQp& qp, support::Stopwatch& waited) const {
  // A kernel that traps while it posts can leave WQEs for which no CQE will ever come.
  const auto is_hopeless = [&] {
    if (core::load_relaxed(&config_.host_state->report_queue->abort) == 0) return false;
    const uint64_t seconds =
        support::number_setting(*config_.job->services, "NVSHMEM_LINK_TIMEOUT");
    return waited.elapsed() > std::chrono::seconds(seconds);
  };
  const core::Call call{state_, ""};
  const uint16_t end = qp.view.published();
  uint32_t polls = 0;
  // Running kernels may go on posting, and `end` stops comparing as complete 32768 WQEs later.
  const auto is_complete = [&] {
    if (qp.view.has_completed(end) || qp.view.has_completed(qp.view.published())) return true;
    if (++polls % kPollsPerErrorCheck != 0) return false;
    if (is_hopeless()) core::fail(call, {ISOMEM_CAUSE_JOB_ENDED});
    const std::optional<std::string> cause = qp.view.failure_if_drained();
    if (cause) throw support::Error(ISOMEM_ERROR_NETWORK, report_failure_(qp.pe, *cause));
    return false;
  };
  core::spin_until(call, is_complete, [&] {
    return core::Diagnostic{ISOMEM_CAUSE_WAITING_PROXY, ISOMEM_REQUEST_QUIET, qp.pe};
  });
}

// The host cannot post a flush read to a kernel's QP. So if that QP has been used, the host gets a
// word from `pe` on its own QP. That flushes the kernel's writes at `pe`, and makes the next host
// quiet flush this PE's memory, where the kernel's gets went.
void HostRequests::flush_after(KernelQp& qp, int32_t pe) {
  const uint64_t stamp = qp.view.newest_cqe_stamp();
  if (stamp == qp.flushed_stamp) return;
  run({.kind = ISOMEM_REQUEST_GET,
       .pe = pe,
       .symmetric = scratch_ + kFlushTargetWord,
       .operand = scratch_ + kDiscardedWord,
       .extent = 8},
      core::IbgdaRoute::kNicOrProxy);
  qp.flushed_stamp = stamp;
}

// The peer can no longer be flushed, but gets that completed before it failed still must be.
void HostRequests::retire(KernelQp& qp) {
  qp.is_retired = true;
  flush_after(qp, state_.my_pe);
  kernel_qp_set_->memory().store_release(&qp.state->retired, 1U);
}

}  // namespace isomem::ibgda
