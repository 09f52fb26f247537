// Frames batches of packets on a Unix socket.
#include "wire.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <isomem/support/descriptor.hpp>

namespace soft_nic {
namespace {

int open_socket(const ibv_gid& gid, bool listens) {
  const isomem::support::AbstractName name(
      fmt::format("isomem-soft-nic-{:x}", uint64_t{gid.global.interface_id}));
  const int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (listens ? bind(made, name.address(), name.size()) == 0 && listen(made, SOMAXCONN) == 0
              : connect(made, name.address(), name.size()) == 0) {
    return made;
  }
  close(made);
  return -1;
}

template <class Call>
bool move_all(Call call, int socket, void* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    const ssize_t moved =
        call(socket, static_cast<char*>(bytes) + done, count - done, MSG_NOSIGNAL);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

}  // namespace

int listen_as(const ibv_gid& gid) { return open_socket(gid, true); }
int connect_to(const ibv_gid& gid) { return open_socket(gid, false); }

int accept_own_user(int listener) {
  const int accepted = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == getuid()) {
    return accepted;
  }
  close(accepted);
  return -1;
}

bool send_batch(int socket, const Batch& batch) {
  std::vector<char> frame(sizeof(size_t));
  const auto append = [&](const void* bytes, size_t count) {
    frame.insert(frame.end(), static_cast<const char*>(bytes),
                 static_cast<const char*>(bytes) + count);
  };
  for (const Packet& packet : batch) {
    const size_t carried = packet.payload.size();
    append(&packet.header, sizeof packet.header);
    append(&carried, sizeof carried);
    append(packet.payload.data(), carried);
  }
  const size_t length = frame.size() - sizeof length;
  std::memcpy(frame.data(), &length, sizeof length);
  return move_all(send, socket, frame.data(), frame.size());
}

bool receive_batch(int socket, Batch& batch) {
  size_t length = 0;
  if (!move_all(recv, socket, &length, sizeof length)) return false;
  std::vector<char> frame(length);
  if (!move_all(recv, socket, frame.data(), length)) return false;
  batch.clear();
  for (const char* next = frame.data(); next != frame.data() + length;) {
    Packet& packet = batch.emplace_back();
    size_t carried = 0;
    std::memcpy(&packet.header, next, sizeof packet.header);
    std::memcpy(&carried, next += sizeof packet.header, sizeof carried);
    next += sizeof carried;
    packet.payload.assign(next, next + carried);
    next += carried;
  }
  return true;
}

}  // namespace soft_nic
