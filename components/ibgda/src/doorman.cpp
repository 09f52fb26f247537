#include "doorman.hpp"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace isomem::ibgda {

void Doorman::add(const QueueBank& bank) {
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < bank.size(); ++index) {
    arrivals_.push_back({QueueView(bank.queue(index)), bank.pe_of(index), bank.needs_doorman()});
  }
  has_arrivals_ = true;
}

void Doorman::admit_arrivals() {
  if (!has_arrivals_) return;
  const std::lock_guard lock(mutex_);
  has_arrivals_ = false;
  for (const Door& door : std::exchange(arrivals_, {})) {
    to_watch_.push_back(door);
    if (door.needs_ringing) to_ring_.push_back(door);
  }
}

bool Doorman::ring() {
  admit_arrivals();
  bool rang = false;
  for (Door& door : to_ring_) {
    const uint16_t published = door.queue.published();
    if (published == door.rung) continue;
    door.queue.ring(published);
    door.rung = published;
    rang = true;
  }
  return rang;
}

// A queue that has failed stays so. A peer is reported once.
void Doorman::look_for_failures(const Report& report) {
  admit_arrivals();
  for (const Door& door : to_watch_) {
    const std::optional<std::string> failure = door.queue.failure();
    if (!failure) continue;
    const int32_t pe = door.pe;
    std::erase_if(to_watch_, [pe](const Door& other) { return other.pe == pe; });
    return report(pe, *failure);
  }
}

void Doorman::start(Report report) {
  thread_ = std::jthread([this, report = std::move(report)](const std::stop_token& stop) {
    sigset_t others;  // The program's signals are not for this thread, but its own faults are.
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    sigdelset(&others, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &others, nullptr);
    prctl(PR_SET_NAME, "isomem-ibgda");
    run(stop, report);
  });
}

void Doorman::run(const std::stop_token& stop, const Report& report) {
  using namespace std::chrono_literals;
  using Time = std::chrono::steady_clock;
  constexpr Time::duration kWatchPeriod = 20ms;
  constexpr Time::duration kLinger = 2ms;  // Kernels cannot wake it, so it is slow to doze off.
  constexpr Time::duration kLongestNap = 1ms;
  Time::time_point last_ring = Time::now();
  Time::time_point last_watch = last_ring;
  while (!stop.stop_requested()) {
    const Time::time_point now = Time::now();
    if (now - last_watch >= kWatchPeriod) {
      last_watch = now;
      look_for_failures(report);
    }
    if (to_ring_.empty()) {
      std::this_thread::sleep_for(kWatchPeriod);
    } else if (ring()) {
      last_ring = now;
    } else if (now - last_ring < kLinger) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min((now - last_ring) / 16, kLongestNap));
    }
  }
}

}  // namespace isomem::ibgda
