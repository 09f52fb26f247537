// The part of Health that takes a PE out of its job: by exit, by finalize, or by ending the job.
#include <fmt/core.h>

#include <algorithm>

#include "health/health.hpp"
#include "health/process_end.hpp"

namespace isomem::runtime {

using namespace std::chrono_literals;

constexpr auto kAckTimeout = 1s;

void Health::stop_watching() {
  is_watching_ = false;
  control_.tree().limit_healing(BroadcastTree::Healing::kToHandOnNews);
}

// With a transport, a PE's memory and its unsent puts vanish when its process ends. So it stays
// until the others have left too.
void Health::announce_leaving(int status) {
  leaving_since_ = Clock::now();
  exit_status_ = status;
  stays_ = status == 0 && uses_network();
  if (!stays_) control_.tree().limit_healing(BroadcastTree::Healing::kToHandOnNews);
  control_.tree().broadcast_member({.kind = ControlMessage::kLeft,
                                    .flags = stays_ ? ControlMessage::kStays : 0U,
                                    .status = status},
                                   control_.me());
}

bool Health::must_linger() const {
  if (!leaving_since_) return false;
  const Clock::time_point now = Clock::now();
  const bool recently = now - std::max(*leaving_since_, control_.last_progress()) < 2 * kAckTimeout;
  if (recently && control_.tree().awaits_acks()) return true;
  // While many PEs are leaving, the tree stays whole, so that it can merge their news.
  if (!liveness_.is_alone() && now < liveness_.last_leaving() + 100ms) return true;
  if (!stays_) return false;
  for (int32_t pe = 0; pe < control_.count(); ++pe) {
    if (pe != control_.me() && liveness_.is_present(pe) && (recently || control_.reaches(pe)))
      return true;
  }
  return false;
}

// With a transport, a finalize in a later exit handler needs the local link for its barrier.
void Health::finish_leaving() {
  stop_watching();
  if (!stays_) control_.say_goodbye();
  if (!uses_network()) control_.close_local();
}

void Health::announce_finalize() {
  stop_watching();
  control_.tree().broadcast_member({ControlMessage::kFinalized}, control_.me());
}

bool Health::awaits_finalize() const {
  for (int32_t pe = 0; pe < control_.count(); ++pe) {
    if (control_.reaches(pe) && !finalized_.contains(pe)) return true;
  }
  return control_.tree().awaits_acks();
}

void Health::check_after_leaving(const Wait& wait) {
  const int32_t pe = wait.awaited_pe();
  if (is_watching_) return;
  const bool names_pe = pe >= 0 && pe < control_.count();  // A quiet names none.
  control_.exchange();
  // The PE may have ended this wait just before it exited, so only a second report counts.
  const bool has_ended = names_pe && control_.has_ended(pe) && !ended_.insert(pe).second;
  // The job has failed anyway, and the peers may be blocked in MPI_Finalize until this PE exits.
  const bool gives_up = exit_status_ != 0 && !survives_ && wait.waited() > 2s;
  if (!has_ended && !gives_up) return;
  print(fmt::format("{} {}, but PE {} still needs it in {} after main has returned",
                    names_pe ? fmt::format("PE {}", pe) : "a peer",
                    has_ended ? "has exited" : "does not arrive", control_.me(), wait.call()));
  if (survives_) return reports_.abort_host(ReportQueue::kSet);
  flush_output();
  _exit(exit_status_ != 0 ? exit_status_ : kFailureStatus);
}

void Health::end_job(int status, std::string cause) {
  const std::string suspicion = print_suspicions(status);
  if (cause.empty()) cause = suspicion;
  control_.broadcast(
      ControlMessage{.kind = ControlMessage::kEndJob, .status = status}.with_text(cause));
  end(status, kTellLauncher);
}

void Health::exchange_until(Clock::time_point deadline, Until until) {
  do {
    control_.exchange();
    if (until == kAcked && !control_.tree().awaits_acks()) return;
    PollSet poll_set{.timeout = 10ms};
    control_.add_descriptors(poll_set);
    poll_set.wait();
  } while (Clock::now() < deadline);
}

void Health::end(int status, Ending ending) {
  stop_watching();
  exchange_until(Clock::now() + kAckTimeout, kAcked);
  flush_output();
  // Give peers time to flush, because a launcher may kill them all once one PE exits. The PE that
  // ends the job exits first, because some launchers report the first exit status.
  if (control_.count() > 1)
    exchange_until(Clock::now() + (ending == kTellLauncher ? 100ms : 200ms), kDeadline);
  if (ending == kTellLauncher) run_with_timeout([&] { bootstrap_.end_job(status); });
  // Under MPS, a process should not exit while its kernels spin. They are aborted last, because the
  // program sees that as a CUDA error.
  abort_kernels(ReportQueue::kSet);
  exchange_until(Clock::now() + 20ms, kDeadline);
  flush_output();
  _exit(status);
}

}  // namespace isomem::runtime
