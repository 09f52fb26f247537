// Writes requests to the PMI socket, and reads replies from it.
#include "connection.hpp"

#include <sys/socket.h>

#include <array>
#include <isomem/support/fail.hpp>
#include <isomem/support/star/launcher_socket.hpp>

namespace isomem::bootstrap {
namespace {

support::Error launcher_gone() {
  return {ISOMEM_ERROR_PEER_FAILED, "lost the PMI connection to the launcher"};
}

}  // namespace

PmiConnection::PmiConnection(int socket)
    : socket_(socket), identity_(star::identify_socket(socket)) {
  require_open();
}

void PmiConnection::require_open() const {
  if (!identity_.empty() && star::identify_socket(socket_) == identity_) return;
  support::fail(ISOMEM_ERROR_INVALID_VALUE,
                "the launcher's socket (PMI_FD={}) is not open: a wrapper must "
                "pass it on, and MPI_Finalize must come after nvshmem_finalize",
                socket_);
}

void PmiConnection::send(const std::string& fields) {
  const std::string line = fmt::format("cmd={}\n", fields);
  const std::lock_guard lock(sending_);
  require_open();
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t count = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR && errno != EAGAIN) throw launcher_gone();
    if (count < 0) support::wait_for(socket_, POLLOUT, support::kNever);
    if (count > 0) rest.remove_prefix(count);
  }
}

std::optional<Reply> PmiConnection::receive(support::Deadline deadline) {
  for (;;) {
    if (std::optional<Reply> reply = Reply::take(received_)) return reply;
    if (!support::wait_for(socket_, POLLIN, deadline)) return std::nullopt;
    std::array<char, 4096> chunk;
    const ssize_t count = ::recv(socket_, chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) throw launcher_gone();
    if (count > 0) received_.append(chunk.data(), count);
  }
}

}  // namespace isomem::bootstrap
