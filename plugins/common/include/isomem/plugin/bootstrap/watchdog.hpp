// Applies the stall warning and the timeout to a blocking call of another library, such as
// MPI_Init.
#pragma once

#include <isomem/plugin/bootstrap/stall_timer.hpp>

#include <condition_variable>
#include <cstdlib>
#include <isomem/support/thread.hpp>
#include <mutex>

namespace isomem::bootstrap {

// It times the scope that it lives in. The call cannot be interrupted, so a timeout ends the
// process.
class Watchdog {
 public:
  Watchdog(const isomem_services& services, const char* activity, std::string awaited)
      : services_(services), timer_(services), awaited_(std::move(awaited)) {
    timer_.start(activity);
    thread_ = support::start_thread("isomem-watchdog", [this] { watch(); });
  }

  ~Watchdog() {
    {
      const std::lock_guard lock(mutex_);
      done_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

 private:
  void watch() {
    std::unique_lock lock(mutex_);
    isomem_error error;
    while (!changed_.wait_until(lock, timer_.next_check(), [&] { return done_; })) {
      const auto check = [&] { timer_.check([&] { return awaited_; }); };
      if (support::to_status(&error, check) == ISOMEM_OK) continue;
      support::log(services_, ISOMEM_LOG_WARN, "bootstrap", error.message);
      std::_Exit(EXIT_FAILURE);
    }
  }

  const isomem_services& services_;
  StallTimer timer_;
  std::string awaited_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool done_ = false;
  std::thread thread_;
};

}  // namespace isomem::bootstrap
