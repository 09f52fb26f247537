// Reports a stall while the proxy is stuck in a copy to or from the GPU.
//
// The CUDA driver can block such a copy behind the program's cudaFree or cudaMemcpy, which in turn
// waits for a kernel that needs the copy. The stuck thread cannot report that, and a kernel that
// spins in the program's own loop does not. So a separate thread watches.
#pragma once

#include <isomem/abi/state.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <isomem/support/thread.hpp>
#include <mutex>
#include <thread>

namespace isomem::proxy {

// `copy_calls` is LocalMemory::copy_calls().
inline std::jthread start_copy_watchdog(const std::atomic<uint64_t>& copy_calls,
                                        const isomem_host_hooks& hooks) {
  return support::start_thread<std::jthread>("isomem-watchdog", [&](const std::stop_token& stop) {
    constexpr std::chrono::nanoseconds kPeriod = std::chrono::seconds(1);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    isomem_report report{.cause = ISOMEM_CAUSE_WAITING_PROXY,
                         .values = {ISOMEM_WAITING_FOR_GPU_COPY, ISOMEM_ALL_PES},
                         .call = "isomem_proxy"};
    uint64_t last = 0;
    while (!stopped.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
      const uint64_t calls = copy_calls.load(std::memory_order_relaxed);
      const bool is_stuck = calls % 2 == 1 && calls == last;
      last = calls;
      report.waited_ns = is_stuck ? report.waited_ns + kPeriod.count() : 0;
      if (is_stuck) hooks.waiting(hooks.context, &report);
    }
  });
}

}  // namespace isomem::proxy
