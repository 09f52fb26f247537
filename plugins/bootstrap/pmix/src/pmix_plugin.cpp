// The bootstrap of a job from a PMIx launcher: Open MPI's mpirun, or srun --mpi=pmix.
#include "client.hpp"

#include <isomem/plugin/bootstrap/stall_timer.hpp>
#include <isomem/plugin/bootstrap/table.hpp>

#include <atomic>
#include <vector>

namespace isomem::bootstrap {
namespace {

using namespace std::chrono_literals;

bool is_ready(const Completion& completion, support::Deadline deadline) {
  return completion.wait_until(deadline) == std::future_status::ready;
}

class PmixJob final : public isomem_bootstrap {
 public:
  explicit PmixJob(const isomem_services& services) : timer_(services) {
    rank = client_.rank();
    count = client_.count();
    const char here = 1;
    publish(kOpening, &here, sizeof here);
  }

  void allgather(const void* mine, void* all, size_t bytes) override {
    const std::string key = publish(kGathering, mine, bytes);
    for (int32_t pe = 0; pe < count; ++pe) {
      client_.get(pe, key, static_cast<char*>(all) + pe * bytes, bytes);
    }
  }

  void end_job(int status) override {
    PMIx_Abort(status, star::ended_the_job(rank, status).c_str(), nullptr, 0);
  }

  isomem_job_event poll() override {
    size_t index = losses_polled_;
    const std::optional<int32_t> pe = client_.lost_pe(index);
    if (!pe || !losses_polled_.compare_exchange_strong(index, index + 1)) return {};
    return {ISOMEM_JOB_EVENT_PEER_LOST, *pe, 0};
  }

 private:
  // Puts the record and waits for a fence. Returns the key under which every PE's record is stored.
  std::string publish(const char* activity, const void* record, size_t bytes) {
    timer_.start(activity);
    std::string key = client_.next_key();
    client_.put(key, record, bytes);
    const Completion fence = client_.begin_fence();
    while (!is_ready(fence, std::min(timer_.next_check(), Clock::now() + 100ms))) {
      throw_if_any_is_lost();
      if (timer_.is_due()) report_missing(key);
    }
    if (fence.get() != PMIX_SUCCESS) throw_if_any_is_lost();
    check_pmix(fence.get(), "PMIx_Fence");
    return key;
  }

  void throw_if_any_is_lost() {
    const std::optional<int32_t> pe = client_.lost_pe(0);
    if (pe) throw support::Error(ISOMEM_ERROR_PEER_FAILED, star::went_away(*pe));
  }

  // The server does not answer a query about a PE that has not arrived. So all queries are sent at
  // once, and those that are unanswered after a second name the missing PEs.
  void report_missing(const std::string& key) {
    std::vector<Completion> answers(count);
    for (int32_t pe = 0; pe < count; ++pe) {
      if (pe != rank) answers[pe] = client_.probe(pe, key);
    }
    const support::Deadline deadline = Clock::now() + 1s;
    timer_.check_arrivals(rank, count, [&](int32_t pe) {
      return is_ready(answers[pe], deadline) && answers[pe].get() == PMIX_SUCCESS;
    });
  }

  StallTimer timer_;
  PmixClient& client_ = PmixClient::of_this_process();
  std::atomic<size_t> losses_polled_ = 0;
};

int detect_pmix(const isomem_services* services) {
  return support::text_setting(*services, "PMIX_RANK").empty() ? kAbsent : kPmix;
}

std::unique_ptr<isomem_bootstrap> open_pmix(const isomem_bootstrap_args& args) {
  if (detect_pmix(args.services) == kAbsent) {
    throw support::Error(
        ISOMEM_ERROR_INVALID_VALUE,
        "no PMIx launcher started this process (PMIX_RANK is unset): use Open MPI's "
        "mpirun or srun --mpi=pmix");
  }
  return std::make_unique<PmixJob>(*args.services);
}

}  // namespace
}  // namespace isomem::bootstrap

const isomem_bootstrap_plugin* isomem_bootstrap_entry() {
  using namespace isomem::bootstrap;
  static constexpr isomem_bootstrap_plugin kTable = make_table<open_pmix>(
      "pmix", "Jobs from a PMIx launcher, such as mpirun or srun", detect_pmix);
  return &kTable;
}
