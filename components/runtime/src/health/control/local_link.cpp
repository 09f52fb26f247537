#include "health/control/local_link.hpp"

#include <fcntl.h>
#include <pthread.h>

#include <atomic>
#include <set>

namespace isomem::runtime {
namespace {

std::atomic<int> bound_socket = -1;

// A child that kept the socket would take pings after this process had died.
void let_go_in_child() {
  const int descriptor = bound_socket.exchange(-1);
  if (descriptor < 0) return;
  const support::Descriptor blank(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  dup3(blank.get(), descriptor, O_CLOEXEC);
}

}  // namespace

LocalLink::LocalLink(const isomem_job& job)
    : job_(job),
      socket_(support::Descriptor::checked(
          socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket")) {
  const support::AbstractName name = name_of(job.world->rank);
  if (bind(socket_.get(), name.address(), name.size()) != 0) throw support::system_error("bind");
  [[maybe_unused]] static const int hooked = pthread_atfork(nullptr, nullptr, let_go_in_child);
  bound_socket = socket_.get();
}

LocalLink::~LocalLink() {
  int own = socket_.get();
  bound_socket.compare_exchange_strong(own, -1);
}

// Without the secret, one PE's name does not give away another's, so none can be taken first.
support::AbstractName LocalLink::name_of(int32_t pe) const {
  const std::string label = "monitor of " + std::to_string(pe);
  return {"isomem-monitor-", support::sign_text(job_, label)};
}

bool LocalLink::is_genuine(const Datagram& datagram) const {
  return support::is_signed(job_, datagram.note, datagram.signature) &&
         datagram.note.to == job_.world->rank;
}

// A PE that is stopped takes no more than a few notes, and the rest must not pile up.
// Those that want a receipt are few, and are not sent again.
void LocalLink::send(const Note& note) {
  outbox_.push_back({{note, support::sign_record(job_, note)},
                     note.has(Note::kWantsReceipt) ? Clock::time_point::max()
                                                   : Clock::now() + std::chrono::seconds(10)});
}

void LocalLink::flush(News& news) {
  std::set<int32_t> full;
  const Clock::time_point now = Clock::now();
  std::erase_if(outbox_, [&](const Unsent& unsent) {
    const int32_t pe = unsent.datagram.note.to;
    if (full.contains(pe)) return false;
    const support::AbstractName name = name_of(pe);
    if (sendto(socket_.get(), &unsent.datagram, sizeof unsent.datagram, MSG_NOSIGNAL,
               name.address(), name.size()) >= 0) {
      return true;
    }
    if (errno == ECONNREFUSED) {
      news.losses.push_back({pe, Loss::Kind::kCutOff, "has died"});
      return true;
    }
    full.insert(pe);
    return now > unsent.expires;
  });
}

void LocalLink::exchange(News& news) {
  flush(news);
  constexpr int kMaxAtOnce = 4096;  // A stranger's flood must not hold up the other duties.
  for (int taken = 0; taken < kMaxAtOnce; ++taken) {
    Datagram datagram{};
    const ssize_t bytes = recv(socket_.get(), &datagram, sizeof datagram, MSG_TRUNC);
    if (bytes < 0) return;
    if (bytes == sizeof datagram && is_genuine(datagram)) news.notes.push_back(datagram.note);
  }
}

}  // namespace isomem::runtime
