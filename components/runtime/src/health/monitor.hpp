// The thread that looks after a PE's health, and the way in for all other threads.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <mutex>
#include <thread>

#include "health/health.hpp"

namespace isomem::runtime {

class Monitor {
 public:
  // Collective.
  Monitor(const Membership& members, Bootstrap& bootstrap);
  ~Monitor() { stop(); }

  // Any thread may use these two.
  Watch& watch() { return health_.watch(); }
  const char** last_call() { return health_.last_call(); }

  // Gives `step` sole use. Whoever ends the job keeps that for good, so later callers never return.
  template <class Step>
  auto with_health(Step step) {
    const std::lock_guard lock(mutex_);
    return step(health_);
  }

  // Waits until every PE that may have failed has either done so or been cleared.
  void settle();

  // These only leave word, so the caller may hold the proxy's locks.
  void post_wait(Wait wait);
  void post_lost_requests(int32_t pe, const char* message);
  // A failure of the network that a caller has been told of, and may end the job for.
  void post_network_error(const char* message);

  [[noreturn]] void end_job(int status);
  void leave(int status);
  bool has_left() const { return stopping_; }
  // Ends the job with `cause`, unless this PE outlives failures: then it leaves.
  void fail_to_finalize(const std::string& cause);

 private:
  struct Inbox {
    std::vector<Wait> waits;
    std::vector<Failure> lost_requests;
    bool has_network_error = false;
  };

  void run();
  void turn();
  void wake();
  void stop();

  const pid_t process_ = getpid();
  std::mutex mutex_;
  Health health_;
  support::Descriptor doorbell_;
  std::mutex inbox_mutex_;
  Inbox inbox_;
  std::string network_error_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace isomem::runtime
