// Sends and receives frames on a stream socket, without ever blocking.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <isomem/support/star/frame.hpp>
#include <list>

namespace isomem::star {

// It does not own the socket. One thread may send while another receives.
class Channel {
 public:
  Channel(int socket, size_t max_body_bytes) : socket_(socket), decoder_(max_body_bytes) {}

  bool has_unsent() const { return !unsent_.empty(); }

  void send(EncodedFrame frame) {
    // A large frame can fill the TCP window of a peer that is only stopped. TCP_USER_TIMEOUT would
    // then break the connection, so it is turned off.
    constexpr size_t kFitsAnyWindow = 16 << 10;
    const int off = 0;
    if (frame->size() > kFitsAnyWindow) {
      ::setsockopt(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, &off, sizeof off);
    }
    unsent_.push_back(std::move(frame));
    flush();
  }

  // On a broken connection it drops the frames, and leaves it to receive() to report the break.
  void flush() {
    while (has_unsent()) {
      const std::string_view rest = std::string_view(*unsent_.front()).substr(sent_);
      const ssize_t count = ::send(socket_, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count < 0 && errno == EAGAIN) return;
      if (count >= 0 && static_cast<size_t>(count) < rest.size()) {
        sent_ += count;
      } else {
        unsent_.pop_front();
        sent_ = 0;
      }
    }
  }

  // Calls `handle` for each frame that has arrived. Returns false once the peer has disconnected.
  template <class Handler>
  bool receive(Handler&& handle) {
    std::array<char, 16384> chunk;
    ssize_t count = 0;
    do {
      count = ::recv(socket_, chunk.data(), chunk.size(), MSG_DONTWAIT);
      if (count <= 0) return count < 0 && errno == EAGAIN;
      decoder_.feed({chunk.data(), static_cast<size_t>(count)});
      while (const std::optional<Frame> frame = decoder_.next()) handle(*frame);
    } while (static_cast<size_t>(count) == chunk.size());
    return true;
  }

 private:
  int socket_;
  Decoder decoder_;
  std::list<EncodedFrame> unsent_;
  size_t sent_ = 0;  // How many bytes of the first unsent frame have been sent.
};

}  // namespace isomem::star
