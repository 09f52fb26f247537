// The last steps of a process whose other threads may hold any lock for ever.
#pragma once

#include <pthread.h>

#include <cstdio>
#include <ctime>
#include <functional>

namespace isomem::runtime {

// Gives up on `step` after two seconds, and leaves it running.
inline void run_briefly(std::function<void()> step) {
  using Step = std::function<void()>;
  auto* lasting = new Step(std::move(step));
  const auto run = [](void* argument) -> void* {
    (*static_cast<Step*>(argument))();
    return nullptr;
  };
  pthread_t thread;
  if (pthread_create(&thread, nullptr, run, lasting) != 0) return (*lasting)();
  timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += 2;
  if (pthread_timedjoin_np(thread, nullptr, &deadline) == 0) delete lasting;
}

// Standard output comes first, as flushing all streams waits for a thread that is reading one.
inline void flush_output() {
  run_briefly([] {
    std::fflush(stdout);
    std::fflush(nullptr);
  });
}

}  // namespace isomem::runtime
