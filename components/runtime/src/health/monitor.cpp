#include "health/monitor.hpp"

#include <sys/eventfd.h>

#include <csignal>
#include <iostream>

namespace isomem::runtime {

Monitor::Monitor(const Membership& members, Bootstrap& bootstrap)
    : health_(members, bootstrap),
      doorbell_(support::Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      thread_([this] { run(); }) {}

void Monitor::run() {
  sigset_t signals;  // They are the program's.
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "isomem-monitor");
  while (!stopping_) {
    Alarms alarms = with_health([&](Health& health) {
      turn();
      return health.alarms();
    });
    alarms.add(doorbell_.get());
    alarms.sleep();
    eventfd_t rings = 0;
    if (alarms.descriptors.back().revents != 0) eventfd_read(doorbell_.get(), &rings);
  }
}

void Monitor::turn() {
  std::unique_lock lock(inbox_mutex_);
  const Inbox inbox = std::exchange(inbox_, {});
  lock.unlock();
  for (const Wait& wait : inbox.waits) health_.record_wait(wait);
  health_.turn();
  for (const Failure& lost : inbox.lost_requests) health_.record_lost_requests(lost.pe, lost.text);
  if (inbox.has_network_error) health_.record_lost_peers();
}

void Monitor::settle() {
  const auto has_suspects = [this](const Health& health) {
    turn();
    return health.roll().has_suspects();
  };
  while (getpid() == process_ && with_health(has_suspects)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Monitor::wake() { eventfd_write(doorbell_.get(), 1); }

void Monitor::stop() {
  stopping_ = true;
  wake();
  if (thread_.joinable()) thread_.join();
}

void Monitor::post_wait(Wait wait) {
  // Destructors and exit handlers that were set up before init run after `leave`.
  if (stopping_) {
    if (health_.stalls().report_alone(wait)) _exit(EXIT_FAILURE);
    return;
  }
  const std::lock_guard lock(inbox_mutex_);
  inbox_.waits.push_back(std::move(wait));
  wake();
}

void Monitor::post_lost_requests(int32_t pe, const char* message) {
  const std::lock_guard lock(inbox_mutex_);
  inbox_.lost_requests.push_back({pe, message});
  wake();
}

void Monitor::post_network_error(const char* message) {
  const std::lock_guard lock(inbox_mutex_);
  if (network_error_.empty()) network_error_ = message;
  inbox_.has_network_error = true;
}

void Monitor::end_job(int status) {
  if (getpid() != process_) _exit(status);  // A forked child is no PE.
  std::cout.flush();
  std::unique_lock inbox_lock(inbox_mutex_);
  const std::string cause = status != 0 ? network_error_ : "";
  inbox_lock.unlock();
  const std::lock_guard lock(mutex_);
  turn();  // What led the caller here may be news that the whole job should hear.
  health_.end_job(status, cause);
}

void Monitor::fail_to_finalize(const std::string& cause) {
  with_health([&](Health& health) {
    turn();
    health.fail_unless_outliving("finalize: " + cause);
  });
  leave(0);
}

void Monitor::leave(int status) {
  if (getpid() != process_ || stopping_) return;
  stop();
  std::cout.flush();
  std::fflush(stdout);  // It may be long until exit does so.
  with_health([&](Health& health) {
    turn();
    health.announce_leaving(status);
  });
  while (true) {
    std::unique_lock lock(mutex_);
    turn();
    if (!health_.must_linger()) break;
    Alarms alarms = health_.alarms();
    lock.unlock();
    alarms.sleep();
  }
  with_health([&](Health& health) {
    turn();  // Sends the receipts that are owed.
    health.stand_down();
    health.close();
  });
}

}  // namespace isomem::runtime
