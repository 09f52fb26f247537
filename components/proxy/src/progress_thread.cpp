// When the progress thread polls, sleeps and stands by.
#include "progress_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <isomem/support/thread.hpp>

#include "proxy.hpp"

namespace isomem::proxy {
namespace {

using namespace std::chrono_literals;
using support::Descriptor;

// The thread takes over at most this long after a caller last drove progress.
constexpr std::chrono::nanoseconds kStandbyTime = 800us;
constexpr std::chrono::nanoseconds kMinPollInterval = 10us;
constexpr std::chrono::nanoseconds kMaxPollInterval = 1ms;
constexpr std::chrono::nanoseconds kMaxSleep = 500ms;
constexpr unsigned long kTimerSlackNs = 5000;

}  // namespace

ProgressThread::ProgressThread(Proxy& proxy, std::chrono::nanoseconds spin_time)
    : proxy_(proxy),
      spin_time_(spin_time),
      wakeup_(Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                  "eventfd for the proxy's thread")),
      standby_timer_(
          Descriptor::checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                              "timerfd_create for the proxy's thread")) {}

std::jthread ProgressThread::start() {
  return support::start_thread<std::jthread>("isomem-proxy",
                                             std::bind_front(&ProgressThread::run, this));
}

void ProgressThread::run(const std::stop_token& stop) {
  prctl(PR_SET_TIMERSLACK, kTimerSlackNs);
  const std::stop_callback on_stop(stop, [this] { interrupt_sleep(); });
  Clock::time_point last_work = Clock::now();
  while (!stop.stop_requested()) {
    proxy_.report_failures();
    if (stands_by_) {
      stand_by();
      continue;
    }
    if (proxy_.try_progress()) {
      last_work = Clock::now();
      continue;
    }
    const std::chrono::nanoseconds idle = Clock::now() - last_work;
    const Sleep plan = idle < spin_time_ ? Sleep{Sleep::kNone} : proxy_.prepare_to_sleep();
    if (plan.kind == Sleep::kNone) {
      std::this_thread::yield();
      continue;
    }
    // The interval is a sixteenth of the idle time so far, which bounds the latency that it adds.
    const std::chrono::nanoseconds interval =
        std::clamp(idle / 16, kMinPollInterval, kMaxPollInterval);
    const bool woken = sleep(plan.kind == Sleep::kBriefly ? interval : kMaxSleep, plan.descriptor);
    asleep_.store(false, std::memory_order_relaxed);
    if (woken) last_work = Clock::now();
  }
}

// Callers that drive progress keep resetting the timer, so the thread stays asleep and leaves them
// the core. To save system calls, they reset it only when three quarters of its time have passed.
void ProgressThread::postpone(Clock::time_point now) {
  next_postponement_.store(now + kStandbyTime * 3 / 4, std::memory_order_relaxed);
  stands_by_ = true;
  const itimerspec once{.it_value = {0, kStandbyTime.count()}};
  timerfd_settime(standby_timer_.get(), 0, &once, nullptr);
}

void ProgressThread::stand_by() {
  sleep(kMaxSleep, standby_timer_.get());
  uint64_t expiries = 0;
  if (read(standby_timer_.get(), &expiries, sizeof expiries) > 0) stands_by_ = false;
}

void ProgressThread::interrupt_sleep() const { eventfd_write(wakeup_.get(), 1); }

// Returns whether interrupt_sleep() ended it.
bool ProgressThread::sleep(std::chrono::nanoseconds at_most, int descriptor) {
  pollfd watched[] = {{wakeup_.get(), POLLIN, 0}, {descriptor, POLLIN, 0}};
  const timespec timeout{0, static_cast<long>(at_most.count())};
  eventfd_t wakeups = 0;
  return ppoll(watched, 2, &timeout, nullptr) > 0 && watched[0].revents != 0 &&
         eventfd_read(wakeup_.get(), &wakeups) == 0;
}

}  // namespace isomem::proxy
