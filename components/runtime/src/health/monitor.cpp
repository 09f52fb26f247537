#include "health/monitor.hpp"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include <iostream>
#include <isomem/support/thread.hpp>
#include <utility>

namespace isomem::runtime {

Monitor::Monitor(const Membership& members, Bootstrap& bootstrap)
    : health_(members, bootstrap),
      wakeup_(support::Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      thread_(support::start_thread("isomem-monitor", [this] { run(); })) {}

void Monitor::run() {
  while (!stopping_) {
    PollSet poll_set = with_health([&](Health& health) {
      progress();
      return health.poll_set();
    });
    poll_set.add(wakeup_.get());
    poll_set.wait();
    eventfd_t wakeups = 0;
    if (poll_set.descriptors.back().revents != 0) eventfd_read(wakeup_.get(), &wakeups);
  }
}

void Monitor::progress() {
  std::unique_lock lock(inbox_mutex_);
  const Inbox inbox = std::exchange(inbox_, {});
  lock.unlock();
  for (const Wait& wait : inbox.waits) health_.record_wait(wait);
  health_.progress();
  for (const Failure& lost : inbox.lost_requests) health_.record_lost_requests(lost.pe, lost.text);
  if (inbox.has_network_error) health_.record_lost_peers();
}

void Monitor::resolve_suspects() {
  const auto has_suspects = [this](const Health& health) {
    progress();
    return health.liveness().has_suspects();
  };
  while (getpid() == process_ && with_health(has_suspects)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Monitor::wake() { eventfd_write(wakeup_.get(), 1); }

void Monitor::stop() {
  stopping_ = true;
  wake();
  if (thread_.joinable()) thread_.join();
}

void Monitor::post_wait(Wait wait) {
  // Destructors and exit handlers that were registered before init run after leave().
  if (stopping_) {
    if (health_.stalls().report_after_leaving(wait)) _exit(EXIT_FAILURE);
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
  progress();  // A pending report or failure may be the real cause, which all PEs should learn.
  health_.end_job(status, cause);
}

void Monitor::fail_to_finalize(const std::string& cause) {
  with_health([&](Health& health) {
    progress();
    health.fail_unless_surviving(fmt::format("finalize: {}", cause));
  });
  leave(0);
}

void Monitor::leave(int status) {
  if (getpid() != process_ || stopping_) return;
  stop();
  std::cout.flush();
  std::fflush(stdout);  // The wait below may delay exit's own flush.
  with_health([&](Health& health) {
    progress();
    health.announce_leaving(status);
  });
  while (true) {
    std::unique_lock lock(mutex_);
    progress();
    if (!health_.must_linger()) break;
    PollSet poll_set = health_.poll_set();
    lock.unlock();
    poll_set.wait();
  }
  with_health([&](Health& health) {
    progress();  // Sends the last acks.
    health.stop_watching();
    health.close();
  });
}

}  // namespace isomem::runtime
