// Starts the library's background threads.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace isomem::support {

// Blocks asynchronous signals in the calling thread while it lives. Faults stay unblocked, so that
// the program's crash handler still runs.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, &previous_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

// Runs `body` in a new thread that never receives the program's signals. `name` has at most 15
// characters. With start_thread<std::jthread>, `body` may take a std::stop_token.
template <class Thread = std::thread, class Body>
Thread start_thread(const char* name, Body body) {
  const BlockedSignals inherited_by_the_thread;
  Thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace isomem::support
