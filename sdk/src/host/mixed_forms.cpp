// Detects a peer that is in the GPU form of a call, and withdraws from the CPU's barrier.
#include "host/mixed_forms.hpp"

#include <fmt/core.h>

#include <isomem/core/collective/scheduled_steps.hpp>
#include <isomem/support/services.hpp>
#include <mutex>
#include <optional>

namespace isomem::sdk {
namespace {

// One CPU barrier, and what is needed to withdraw from it.
class CpuBarrier {
 public:
  CpuBarrier(Pe& pe, core::Call call, const core::Team& team)
      : pe_(pe),
        call_(call),
        team_(team),
        begun_(core::load_relaxed(&team.counters().calls_begun)),
        ended_(core::load_relaxed(&team.counters().calls_ended)),
        rounds_(core::load_relaxed(&team.counters().handshakes)),
        last_flag_(
            team.is_scheduled() ? 0 : core::load_relaxed(&team.flag_from(team.rank)->handshakes)) {}

  // The waiting hook of this barrier's Call. Throws a PeerForm to leave the wait.
  void on_long_wait(const isomem_report& report) const {
    call_.state.host->waiting(call_.state.host->context, &report);
    if (report.cause != ISOMEM_CAUSE_WAITING_MEMBER) return;
    PeerForm form = PeerForm::kHost;
    // After an error the wait simply goes on, and reports a member that has failed by itself.
    support::ignore_errors([&] {
      for (int member = 0; member < team_.size; ++member) {
        if (team_.pe_of(member) == report.values[1]) form = form_of(member);
      }
    });
    if (form != PeerForm::kHost) throw PeerForm{form};
  }

  // No member can have passed the barrier, because one has not entered it. And none will enter the
  // next one before all have withdrawn, because each first goes through a collective on the GPU.
  void withdraw() const {
    core::ScheduleRun run{};
    run.team = &team_;
    run.round = rounds_ + 1;
    uint64_t* const flag =
        team_.is_scheduled() ? run.flag_from(team_.rank) : &team_.flag_from(team_.rank)->handshakes;
    for (int member = 0; member < team_.size; ++member) {
      if (team_.record_of(member).scratch_offset != ISOMEM_UNMAPPED) {
        core::store_release(team_.scratch_of(member, flag), last_flag_);
      } else {
        core::submit(call_, core::signal_request({flag, last_flag_, core::kSignalSet},
                                                 team_.pe_of(member), core::kOrdered));
      }
    }
    isomem_team_counters& counters = team_.counters();
    core::store_relaxed(&counters.published[ended_ % 2].call_number, uint64_t{0});
    core::store_relaxed(&counters.handshakes, rounds_);
    core::store_relaxed(&counters.calls_ended, ended_);
    core::store_release(&counters.calls_begun, begun_);
    core::quiet(call_);
  }

 private:
  // The member's copy of a word of this PE's GPU scratch, or nothing if it cannot be read now.
  template <class Word>
  std::optional<uint64_t> read_gpu(const core::Team& team, int member, const Word* own) const {
    if (team.record_of(member).scratch_offset != ISOMEM_UNMAPPED) {
      return pe_.gpu->try_read(team.scratch_of(member, own), sizeof *own);
    }
    return static_cast<Word>(
        core::submit(call_, core::word_request(ISOMEM_REQUEST_GET_VALUE, ISOMEM_REQUEST_BLOCKING,
                                               team.pe_of(member), {own, sizeof *own, 0}, 0)));
  }

  PeerForm form_of(int member) const {
    const core::Team gpu{*isomem_teams_device_view(pe_.view.teams, team_.handle), team_.handle};
    const isomem_team_counters& counters = gpu.counters();  // The host may only take addresses.
    const auto is_in_memop_barrier = [&](int rank) {
      return pe_.view.gpu_sharing == ISOMEM_GPU_TIME_SLICED && !gpu.is_scheduled() &&
             read_gpu(gpu, rank, &gpu.flag_from(rank)->stream_arrived) == 1U;
    };
    const std::optional<uint64_t> ended = read_gpu(gpu, gpu.rank, &counters.calls_ended);
    const std::optional<uint64_t> begun = read_gpu(gpu, gpu.rank, &counters.calls_begun);
    if (!ended || !begun || core::calls_in_progress(*begun, *ended) != 0 ||
        is_in_memop_barrier(gpu.rank)) {
      return PeerForm::kHost;
    }
    const bool is_in_kernel =
        read_gpu(gpu, member, &counters.published[*ended % 2].call_number) == *ended + 1;
    if (!is_in_kernel && !is_in_memop_barrier(member)) return PeerForm::kHost;

    // This PE may have had its own part of that collective enqueued, or have done it meanwhile.
    if (!pe_.gpu->is_idle() || read_gpu(gpu, gpu.rank, &counters.calls_ended) != ended ||
        (!is_in_kernel && !is_in_memop_barrier(member))) {
      return PeerForm::kHost;
    }
    // This comes last: the member may just have passed this barrier and gone on to a stream call.
    if (core::read_member<true>(call_, team_.handle, member, &team_.counters().calls_begun) !=
        begun_) {
      return PeerForm::kHost;
    }
    return is_in_kernel ? PeerForm::kKernel : PeerForm::kMemOpBarrier;
  }

  Pe& pe_;
  core::Call call_;
  const core::Team& team_;
  // The team's CPU scratch as it was before the barrier.
  uint32_t begun_;
  uint64_t ended_;
  uint64_t rounds_;
  uint64_t last_flag_;
};

// The hooks share one context, which is the runtime's, so the hook finds its barrier here.
thread_local const CpuBarrier* current_barrier = nullptr;

}  // namespace

PeerForm try_on_cpu(Pe& pe, const char* call, const core::Team& team,
                    const std::function<void(core::Call)>& barrier) {
  const core::Call plain = pe.waiting_call(call);
  if (!team.is_valid()) core::fail(plain, {ISOMEM_CAUSE_BAD_TEAM, team.handle});
  const CpuBarrier attempt(pe, plain, team);
  isomem_host_hooks hooks = *pe.state.host;
  hooks.waiting = [](void*, const isomem_report* report) {
    current_barrier->on_long_wait(*report);
  };
  isomem_state state = pe.state;
  state.host = &hooks;
  const auto forget = [](const CpuBarrier*) { current_barrier = nullptr; };
  const std::unique_ptr<const CpuBarrier, decltype(forget)> guard(current_barrier = &attempt);
  try {
    barrier({state, call});
    return PeerForm::kHost;
  } catch (const PeerForm& form) {
    attempt.withdraw();
    static std::once_flag warned;
    std::call_once(warned, [&] {
      support::log(*pe.view.services, ISOMEM_LOG_WARN, "coll",
                   fmt::format("{} on team {} met a stream or kernel call of another PE, which "
                               "takes a second or more; use the same form on all PEs",
                               call, team.handle));
    });
    return form;
  }
}

}  // namespace isomem::sdk
