// The PEs' processes, from start to end.
#pragma once

#include "options.hpp"
#include "output.hpp"
#include "switchboard.hpp"
#include "verdict.hpp"

namespace isomem::run {

// The signals that shmem-run blocks and acts on.
sigset_t handled_signals();

class Job {
 public:
  Job(const Options& options, const Heritage& heritage, Output& output);

  void start(const Environment& environment);

  // Returns shmem-run's exit code once every PE has ended.
  int await_end();

  // Whether shmem-run has been told to stop.
  bool is_interrupted();

 private:
  Environment environment_of(int pe, Environment environment) const;
  void take_signals();
  void interrupt(int signal, bool pes_have_it);
  void reap();
  void on_exit(int pe, pid_t process, int wait_status);
  void on_event(const isomem_job_event& event);
  void end_in(double seconds);
  void escalate();
  void signal_pes(int signal) const;

  const Options& options_;
  const Heritage& heritage_;
  Output& output_;
  Descriptor signals_;
  Switchboard switchboard_;
  std::map<pid_t, int> running_;
  Verdict verdict_;
  bool verdict_told_ = false;
  bool interrupted_ = false;
  int last_sent_ = 0;  // SIGTERM, then SIGKILL.
  Clock::time_point escalate_at_ = kNever;
};

}  // namespace isomem::run
