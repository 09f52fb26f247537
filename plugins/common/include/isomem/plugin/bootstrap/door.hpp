// How a PE reaches shmem-run. It inherits one end of a socket pair, its door, and at each open
// passes a fresh connection through it. Nothing listens, so there is nobody to keep out.
#pragma once

#include <isomem/plugin/bootstrap/descriptor.hpp>

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace isomem::bootstrap {

inline constexpr const char* kRankVariable = "SHMEM_RUN_PE";
inline constexpr const char* kCountVariable = "SHMEM_RUN_PES";
inline constexpr const char* kDoorVariable = "SHMEM_RUN_SOCKET";  // As identify_socket gives it.

inline std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

// One byte with one descriptor attached.
class Knock {
 public:
  static void send(int door, const Descriptor& connection) {
    Knock knock;
    const int number = connection.get();
    cmsghdr* header = CMSG_FIRSTHDR(&knock.message_);
    header->cmsg_len = CMSG_LEN(sizeof number);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &number, sizeof number);
    checked(::sendmsg(door, &knock.message_, MSG_NOSIGNAL), "cannot reach shmem-run");
  }

  // Empty if nobody has knocked. Closes `door` once nobody can.
  static Descriptor answer(Descriptor& door) {
    Knock knock;
    const ssize_t count = ::recvmsg(door.get(), &knock.message_, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count == 0 || (count < 0 && errno != EAGAIN)) door = Descriptor();
    const cmsghdr* header = count > 0 ? CMSG_FIRSTHDR(&knock.message_) : nullptr;
    int number = -1;
    if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&number, CMSG_DATA(header), sizeof number);
    }
    return Descriptor(number);
  }

 private:
  Knock() = default;

  char byte_ = 0;
  iovec data_{&byte_, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr message_{.msg_iov = &data_,
                  .msg_iovlen = 1,
                  .msg_control = control_.data(),
                  .msg_controllen = control_.size()};
};

}  // namespace isomem::bootstrap
