// Helpers for ending a process whose other threads may hold any lock for ever.
#pragma once

#include <pthread.h>

#include <cstdio>
#include <ctime>
#include <functional>

namespace isomem::runtime {

// Runs `step` on another thread, and abandons it after two seconds.
inline void run_with_timeout(std::function<void()> step) {
  using Step = std::function<void()>;
  auto* owned = new Step(std::move(step));
  const auto run = [](void* argument) -> void* {
    (*static_cast<Step*>(argument))();
    return nullptr;
  };
  pthread_t thread;
  if (pthread_create(&thread, nullptr, run, owned) != 0) return (*owned)();
  timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += 2;
  if (pthread_timedjoin_np(thread, nullptr, &deadline) == 0) delete owned;
}

// Flushes stdout first, because flushing all streams blocks while a thread is reading from one.
inline void flush_output() {
  run_with_timeout([] {
    std::fflush(stdout);
    std::fflush(nullptr);
  });
}

}  // namespace isomem::runtime
