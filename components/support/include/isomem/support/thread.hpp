// Starts the library's background threads.
#pragma once

#include <pthread.h>

#include <csignal>
#include <memory>
#include <thread>
#include <utility>

namespace isomem::support {

// Runs `body` in a new thread that never receives the program's signals. `name` has at most 15
// characters. With start_thread<std::jthread>, `body` may take a std::stop_token.
template <class Thread = std::thread, class Body>
Thread start_thread(const char* name, Body body) {
  sigset_t blocked;
  sigfillset(&blocked);
  // Faults stay unblocked, so that the program's crash handler still runs.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  sigset_t previous;
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);  // The new thread inherits this mask.
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restored_on_return(&previous, restore);
  Thread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace isomem::support
