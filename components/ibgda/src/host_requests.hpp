// Carries out the requests of host threads, and makes a host quiet cover the WQEs of kernels.
//
// With a GPU, the host posts only atomics, because all atomics on a word must take the same route,
// and leaves its puts and gets to the proxy. With no GPU it posts everything that kernels would.
//
// A host call goes on waiting when some other PE fails. It fails only if one of its own QPs does,
// and returns only when the NIC has finished with the caller's buffers.
#pragma once

#include <isomem/component/ibgda.h>

#include <exception>
#include <functional>
#include <isomem/core/ibgda/ibgda.hpp>
#include <isomem/support/stopwatch.hpp>
#include <mutex>
#include <vector>

#include "qp_set.hpp"
#include "qp_view.hpp"

namespace isomem::ibgda {

// Offsets in the component's own small symmetric region, which is in the same memory as the heap.
enum ScratchWord : uint64_t { kFlushTargetWord = 0, kTrialWord = 64, kDiscardedWord = 128 };

class HostRequests {
 public:
  // Tells the runtime of a failed QP, and returns the message for the call that fails with it.
  using ReportFailure = std::function<std::string(int32_t pe, const std::string& cause)>;

  // `kernel_qps` is null in a job with no GPU.
  HostRequests(const isomem_ibgda_config& config, const QpSet* kernel_qps, const void* scratch,
               ReportFailure report_failure);

  // From any thread, before kernels can post to these QPs.
  void add_kernel_qps(const QpBank& bank);

  uint64_t execute(const isomem_request& request);
  void retire_idle_kernel_qps(int32_t pe);

 private:
  struct KernelQp {
    QpView view;
    isomem_ibgda_qp* state;  // In GPU memory.
    int32_t pe;
    uint64_t flushed_stamp;  // The stamp of the newest CQE at the last host quiet.
    bool is_retired = false;
  };

  uint64_t run(const isomem_request& request, core::IbgdaRoute route);
  void run_on_proxy(core::IbgdaOp& op, std::exception_ptr& failure) const;
  void abandon_qp_if_failed(core::IbgdaOp& op, std::exception_ptr& failure) const;
  void quiet_kernel_qps(std::exception_ptr& failure);
  void await_kernel_wqes(const KernelQp& qp, support::Stopwatch& waited) const;
  void flush_after(KernelQp& qp, int32_t pe);
  void retire(KernelQp& qp);

  const isomem_ibgda_config& config_;
  const QpSet* kernel_qp_set_;
  uint64_t scratch_;
  ReportFailure report_failure_;
  // A copy of the host's state whose abort word is never set, so that its waits do not give up.
  isomem_report_queue never_aborted_{};
  isomem_state state_;
  std::mutex mutex_;
  std::vector<KernelQp> kernel_qps_;
};

}  // namespace isomem::ibgda
