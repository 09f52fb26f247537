// File descriptors and local sockets.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <isomem/support/error.hpp>
#include <string>
#include <utility>

namespace isomem::runtime {

using Clock = std::chrono::steady_clock;

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  // For the result of the system call `what`.
  static Descriptor checked(int number, const char* what) {
    if (number < 0) throw support::system_error(what);
    return Descriptor(number);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// A socket name that is no file, and so cannot be left behind.
class AbstractName {
 public:
  explicit AbstractName(const std::string& name)
      : size_(offsetof(sockaddr_un, sun_path) + 1 +
              name.copy(address_.sun_path + 1, sizeof address_.sun_path - 1)) {}

  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_;
};

}  // namespace isomem::runtime
