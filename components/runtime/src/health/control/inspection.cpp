#include "health/control/inspection.hpp"

#include <fmt/core.h>

#include <array>
#include <isomem/support/fail.hpp>

#include "clock.hpp"

namespace isomem::runtime {
namespace {

support::AbstractName inspection_name(int32_t pid) {
  return support::AbstractName(fmt::format("isomem-job-{}", pid));
}

ucred peer_of(const support::Descriptor& connection) {
  ucred peer{.pid = -1, .uid = ~uid_t{0}};
  socklen_t bytes = sizeof peer;
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
  return peer;
}

}  // namespace

InspectionSocket::InspectionSocket()
    : listener_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const support::AbstractName name = inspection_name(getpid());
  if (bind(listener_.get(), name.address(), name.size()) != 0 || listen(listener_.get(), 4) != 0) {
    listener_ = support::Descriptor();
  }
}

std::optional<support::Descriptor> InspectionSocket::accept() {
  support::Descriptor client(
      accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!client.is_open()) return std::nullopt;
  const uid_t user = peer_of(client).uid;
  if (user != geteuid() && user != 0) return std::nullopt;
  return client;
}

void InspectionSocket::reply(const support::Descriptor& client, const std::string& text) {
  // A text that exceeds the socket's buffer waits for a slow client for at most a second.
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  for (size_t done = 0; done < text.size() && Clock::now() < deadline;) {
    const ssize_t sent = send(client.get(), text.data() + done, text.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return;
    if (sent < 0) usleep(1000);
    done += std::max<ssize_t>(sent, 0);
  }
}

std::optional<std::string> inspect_process(int32_t pid) {
  const auto connection =
      support::Descriptor::checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  const timeval timeout{.tv_sec = 5};
  setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  const support::AbstractName name = inspection_name(pid);
  ssize_t got = connect(connection.get(), name.address(), name.size());
  if (got == 0 ? peer_of(connection).pid != pid : errno != EAGAIN) return std::nullopt;

  std::string text;
  std::array<char, 4096> piece;
  while (got >= 0 && (got = recv(connection.get(), piece.data(), piece.size(), 0)) > 0) {
    text.append(piece.data(), got);
  }
  if (got < 0)
    support::fail(ISOMEM_ERROR_TIMED_OUT, "process {} does not answer; it may be stopped", pid);
  if (!text.empty()) return text;
  support::fail(ISOMEM_ERROR_INVALID_VALUE, "process {} belongs to another user, or is ending",
                pid);
}

}  // namespace isomem::runtime
