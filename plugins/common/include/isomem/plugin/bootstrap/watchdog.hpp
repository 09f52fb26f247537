// Applies the stall warning and the timeout to a blocking call of another library, such as
// MPI_Init.
#pragma once

#include <isomem/plugin/bootstrap/stall_timer.hpp>

#include <condition_variable>
#include <cstdlib>
#include <isomem/support/thread.hpp>
#include <mutex>

namespace isomem::bootstrap {

// It times the scope that the result lives in. The call cannot be interrupted, so a timeout ends
// the process.
[[nodiscard]] inline std::jthread start_watchdog(const isomem_services& services,
                                                 const char* activity, const char* awaited) {
  StallTimer timer(services);
  timer.start(activity);
  const auto watch = [&services, timer, awaited](const std::stop_token& stop) mutable {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;  // A stop request wakes it.
    try {
      while (!sleep.wait_until(lock, stop, timer.next_check(),
                               [&] { return stop.stop_requested(); })) {
        timer.check([&] { return awaited; });
      }
    } catch (const std::exception& timeout) {
      support::log(services, ISOMEM_LOG_WARN, "bootstrap", timeout.what());
      std::_Exit(EXIT_FAILURE);
    }
  };
  return support::start_thread<std::jthread>("isomem-watchdog", watch);
}

}  // namespace isomem::bootstrap
