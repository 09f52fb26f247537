#include "health/control/inspection.hpp"

#include <array>

#include "clock.hpp"

namespace isomem::runtime {
namespace {

support::AbstractName desk_name(int32_t pid) {
  return support::AbstractName("isomem-job-" + std::to_string(pid));
}

ucred peer_of(const support::Descriptor& connection) {
  ucred peer{.pid = -1, .uid = ~uid_t{0}};
  socklen_t bytes = sizeof peer;
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
  return peer;
}

}  // namespace

InspectionDesk::InspectionDesk()
    : listener_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const support::AbstractName name = desk_name(getpid());
  if (bind(listener_.get(), name.address(), name.size()) != 0 || listen(listener_.get(), 4) != 0) {
    listener_ = support::Descriptor();
  }
}

std::optional<support::Descriptor> InspectionDesk::accept() {
  support::Descriptor caller(
      accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!caller.is_open()) return std::nullopt;
  const uid_t user = peer_of(caller).uid;
  if (user != geteuid() && user != 0) return std::nullopt;
  return caller;
}

void InspectionDesk::tell(const support::Descriptor& caller, const std::string& text) {
  // A reader gets a second to make room for a long text.
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  for (size_t told = 0; told < text.size() && Clock::now() < deadline;) {
    const ssize_t sent = send(caller.get(), text.data() + told, text.size() - told, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return;
    if (sent < 0) usleep(1000);
    told += std::max<ssize_t>(sent, 0);
  }
}

std::optional<std::string> inspect_process(int32_t pid) {
  const auto desk =
      support::Descriptor::checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  const timeval patience{.tv_sec = 5};
  setsockopt(desk.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(desk.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  const std::string process = "process " + std::to_string(pid);
  const support::AbstractName name = desk_name(pid);
  ssize_t got = connect(desk.get(), name.address(), name.size());
  if (got == 0 ? peer_of(desk).pid != pid : errno != EAGAIN) return std::nullopt;

  std::string text;
  std::array<char, 4096> piece;
  while (got >= 0 && (got = recv(desk.get(), piece.data(), piece.size(), 0)) > 0) {
    text.append(piece.data(), got);
  }
  if (got < 0) {
    throw support::Error(ISOMEM_ERROR_TIMED_OUT, process + " does not answer; it may be stopped");
  }
  if (text.empty()) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         process + " belongs to another user, or is ending");
  }
  return text;
}

}  // namespace isomem::runtime
