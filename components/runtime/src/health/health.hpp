// What a PE does about kernels' reports, stalls, and PEs that die or leave.
// For one thread at a time: see Monitor.
#pragma once

#include <array>

#include "bootstrap.hpp"
#include "health/control/inspection.hpp"
#include "health/stalls/polls.hpp"
#include "health/stalls/report_queue.hpp"
#include "health/stalls/stalls.hpp"

struct isomem_proxy;

namespace isomem::runtime {

class Health {
 public:
  // Collective.
  Health(const Membership& members, Bootstrap& bootstrap);

  Watch& watch() { return watch_; }
  const char** last_call() { return &last_call_; }
  const Roll& roll() const { return roll_; }
  const Stalls& stalls() const { return stalls_; }

  // Both may be null.
  void attach(const isomem_state* host, isomem_proxy* proxy);
  void note_gpu(bool shares_by_mps) { stalls_.note_gpu(shares_by_mps); }
  void on_abort(std::function<void(bool)> release) { release_ = std::move(release); }
  void outlive_failures(bool outlive) { outlives_ = outlive; }
  void resume();

  // Sees to all that is due. It may end the process.
  void turn();
  Alarms alarms();

  void record_wait(Wait wait);
  // The proxy has lost requests to `pe`, which may be -1.
  void record_lost_requests(int32_t pe, const std::string& message);
  // A caller has been told that the proxy has lost some peer.
  void record_lost_peers();

  void fail_unless_outliving(const std::string& cause);

  // From now on it is no failure when a PE goes away.
  void stand_down() { on_duty_ = false; }
  void announce_leaving(int status);
  // Whether a PE that is leaving should stay: peers have yet to hear of it, or may need its memory.
  bool must_linger() const;
  void close() { links_.close(); }

  // `cause`, if not empty, is a failure of the network that the other PEs should print too.
  [[noreturn]] void end_job(int status, std::string cause = "");

 private:
  void read_watch();
  void tell_judge(const Wait& wait);
  void judge(const Note& stuck);
  void hear(const Note& note);
  void hear(const Loss& loss);
  void hear(const isomem_job_event& event);
  void fail(const Failure& failure, bool tell_others);
  void abort_waits();
  void abort_kernels(bool abort);
  void print(const std::string& text) const;
  std::string print_suspicions(int status);
  void exchange_until(Clock::time_point deadline, bool or_confirmed);
  [[noreturn]] void end(int status, bool through_bootstrap);

  const isomem_services& services_;
  Bootstrap& bootstrap_;
  const char* last_call_ = "nvshmem_init";
  Watch watch_;
  std::array<Polls, 2> polls_{{{watch_.for_host(), false}, {watch_.pages().watch, true}}};
  OwnStops stops_;
  Links links_;
  Roll roll_;
  Stalls stalls_;
  InspectionDesk desk_;
  const isomem_state* host_ = nullptr;
  isomem_proxy* proxy_ = nullptr;
  std::function<void(bool)> release_;
  bool outlives_ = false;
  bool on_duty_ = true;
  bool warned_of_links_ = false;
  bool warned_of_standstill_ = false;
  std::optional<Clock::time_point> one_thread_since_;
  std::optional<Clock::time_point> leaving_since_;
  bool serves_until_all_left_ = false;
};

}  // namespace isomem::runtime
