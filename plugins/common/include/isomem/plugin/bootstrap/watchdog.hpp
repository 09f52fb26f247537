// Reports on a wait inside another library's call, which can be neither polled nor left.
#pragma once

#include <isomem/plugin/bootstrap/patience.hpp>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace isomem::bootstrap {

// Watches for as long as it lives. At NVSHMEM_TIMEOUT it can only end the process.
class Watchdog {
 public:
  Watchdog(const isomem_services& services, const char* activity, std::string whom)
      : services_(services), patience_(services), whom_(std::move(whom)) {
    patience_.begin(activity);
    thread_ = std::thread([this] { watch(); });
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
    while (!changed_.wait_until(lock, patience_.next_look(), [&] { return done_; })) {
      const auto check = [&] { patience_.check([&] { return whom_; }); };
      if (support::to_status(&error, check) == ISOMEM_OK) continue;
      services_.log(services_.context, ISOMEM_LOG_WARN, "bootstrap", error.message);
      std::_Exit(EXIT_FAILURE);
    }
  }

  const isomem_services& services_;
  Patience patience_;
  std::string whom_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool done_ = false;
  std::thread thread_;
};

}  // namespace isomem::bootstrap
