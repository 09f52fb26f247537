#include "mapping/datagram_socket.hpp"

#include <sys/random.h>
#include <sys/socket.h>

#include <chrono>
#include <cstring>
#include <isomem/support/error.hpp>

namespace isomem::heap {
namespace {

constexpr std::chrono::seconds kQuotaTimeout{30};

support::AbstractName address_of(const DatagramSocket::Name& name) {
  return {"isomem-heap-", name};
}

struct ControlBuffer {
  alignas(cmsghdr) char bytes[CMSG_SPACE(sizeof(int))] = {};
};

Descriptor open_datagram_socket() {
  return Descriptor::checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                             "cannot open a socket to share the heap");
}

// Returns the first descriptor that came with a datagram, and closes any others.
Descriptor take_attachment(msghdr& header) {
  Descriptor first;
  const cmsghdr* control = CMSG_FIRSTHDR(&header);
  if (control == nullptr || control->cmsg_type != SCM_RIGHTS) return first;
  for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= control->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(control) + at, sizeof number);
    Descriptor received(number);
    if (at == 0) first = std::move(received);
  }
  return first;
}

}  // namespace

DatagramSocket::DatagramSocket() : socket_(open_datagram_socket()) {
  support::checked(getentropy(name_.data(), name_.size()), "getentropy");
  const auto own = address_of(name_);
  support::checked(bind(socket_.get(), own.address(), own.size()),
                   "cannot name a socket to share the heap");
}

bool DatagramSocket::exists(const Name& name) {
  const auto other = address_of(name);
  const Descriptor probe = open_datagram_socket();
  return connect(probe.get(), other.address(), other.size()) == 0 || errno != ECONNREFUSED;
}

DatagramSocket::Delivery DatagramSocket::send(const Name& to, const void* data, size_t bytes,
                                              const Descriptor& attached) {
  const auto target = address_of(to);
  iovec body{const_cast<void*>(data), bytes};
  msghdr header{.msg_name = const_cast<sockaddr*>(target.address()),
                .msg_namelen = target.size(),
                .msg_iov = &body,
                .msg_iovlen = 1};
  ControlBuffer buffer;
  if (const int number = attached.get(); attached.is_open()) {
    header.msg_control = buffer.bytes;
    header.msg_controllen = sizeof buffer.bytes;
    cmsghdr* control = CMSG_FIRSTHDR(&header);
    control->cmsg_len = CMSG_LEN(sizeof number);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(control), &number, sizeof number);
  }

  if (sendmsg(socket_.get(), &header, MSG_NOSIGNAL) >= 0) {
    if (attached.is_open()) over_quota_.reset();
    return Delivery::kDone;
  }
  if (errno == ECONNREFUSED) return Delivery::kNoReceiver;
  if (errno == EAGAIN || errno == EINTR) return Delivery::kTryLater;
  if (errno != ETOOMANYREFS) throw support::system_error("cannot send heap memory to a peer");

  if (!over_quota_) over_quota_.emplace();
  if (over_quota_->elapsed() < kQuotaTimeout) return Delivery::kTryLater;
  throw support::Error(ISOMEM_ERROR_INTERNAL,
                       "cannot send heap memory to a peer: this user has too many descriptors in "
                       "flight (see ulimit -n)");
}

std::optional<DatagramSocket::Datagram> DatagramSocket::receive(void* data, size_t capacity) {
  iovec body{data, capacity};
  ControlBuffer buffer;
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = buffer.bytes,
                .msg_controllen = sizeof buffer.bytes};
  const ssize_t bytes =
      TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &header, MSG_CMSG_CLOEXEC | MSG_TRUNC));
  if (bytes >= 0) return Datagram{static_cast<size_t>(bytes), take_attachment(header)};
  if (errno == EAGAIN) return std::nullopt;
  throw support::system_error("cannot receive heap memory from a peer");
}

}  // namespace isomem::heap
