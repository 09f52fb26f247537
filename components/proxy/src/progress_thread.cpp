#include "progress_thread.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common.hpp"

namespace isomem::proxy {
namespace {

using namespace std::chrono_literals;

// Each look takes the core from a caller for a moment, and work waits at most two of these.
constexpr std::chrono::nanoseconds kStandBy = 400us;
constexpr std::chrono::nanoseconds kShortestNap = 10us;
constexpr std::chrono::nanoseconds kLongestNap = 1ms;
constexpr std::chrono::nanoseconds kLongestSleep = 500ms;
constexpr unsigned long kTimerSlackNs = 5000;

}  // namespace

ProgressThread::ProgressThread(Work& work, std::chrono::nanoseconds linger)
    : work_(work), linger_(linger), bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (bell_ < 0) throw support::system_error("eventfd for the proxy's thread");
}

ProgressThread::~ProgressThread() {
  stopping_ = true;
  ring_bell();
  if (thread_.joinable()) thread_.join();
  close(bell_);
}

void ProgressThread::start() {
  thread_ = std::thread([this] {
    sigset_t signals;  // The program's signals belong to its own threads.
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    prctl(PR_SET_NAME, "isomem-proxy");
    prctl(PR_SET_TIMERSLACK, kTimerSlackNs);
    run();
  });
}

void ProgressThread::run() {
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_work = Clock::now();
  while (!stopping_) {
    work_.deliver_notices();
    if (callers_turned_.load(std::memory_order_relaxed)) {
      callers_turned_.store(false, std::memory_order_relaxed);
      sleep(kStandBy, -1);
      continue;
    }
    if (work_.take_turn()) {
      last_work = Clock::now();
      continue;
    }
    const std::chrono::nanoseconds idle = Clock::now() - last_work;
    const Rest rest = idle < linger_ ? Rest{Rest::kNone} : work_.prepare_to_rest();
    if (rest.kind == Rest::kNone) {
      std::this_thread::yield();
      continue;
    }
    // A nap adds at most a sixteenth to the silence that it follows.
    const std::chrono::nanoseconds nap = std::clamp(idle / 16, kShortestNap, kLongestNap);
    const bool woken = sleep(rest.kind == Rest::kNap ? nap : kLongestSleep, rest.descriptor);
    asleep_.store(false, std::memory_order_relaxed);
    if (woken) last_work = Clock::now();
  }
}

void ProgressThread::ring_bell() const { eventfd_write(bell_, 1); }

// Says whether the bell rang.
bool ProgressThread::sleep(std::chrono::nanoseconds at_most, int descriptor) {
  pollfd watched[] = {{bell_, POLLIN, 0}, {descriptor, POLLIN, 0}};
  const timespec timeout{0, static_cast<long>(at_most.count())};
  eventfd_t rings = 0;
  return ppoll(watched, 2, &timeout, nullptr) > 0 && watched[0].revents != 0 &&
         eventfd_read(bell_, &rings) == 0;
}

}  // namespace isomem::proxy
