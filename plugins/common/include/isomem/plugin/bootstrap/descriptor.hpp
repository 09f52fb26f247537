// An owned file descriptor, and waiting on one.
#pragma once

#include <isomem/support/error.hpp>
#include <isomem/support/services.hpp>

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <utility>

namespace isomem::bootstrap {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

// Passes on a system call's result, or throws its error.
template <class Result>
Result checked(Result result, const std::string& what) {
  if (result >= 0) return result;
  throw support::Error(ISOMEM_ERROR_INTERNAL, what + ": " + std::generic_category().message(errno));
}

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// "NUMBER:INODE", or empty if it is no socket. The inode tells an inherited socket from a file that
// has since been given its number.
inline std::string identify_socket(int socket) {
  struct stat status {};
  if (::fstat(socket, &status) != 0 || !S_ISSOCK(status.st_mode)) return "";
  return std::to_string(socket) + ":" + std::to_string(status.st_ino);
}

// The timeout that makes poll() return at `deadline`, or within the hour.
inline int milliseconds_until(Clock::time_point deadline) {
  if (deadline == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, 3'600'000));
}

inline Clock::time_point seconds_after(Clock::time_point start, double seconds) {
  constexpr double kDecades = 1e9;
  if (seconds > kDecades) return kNever;
  return start + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(seconds));
}

// False if the deadline, or a signal, came first.
inline bool wait_for(int descriptor, short events, Clock::time_point deadline) {
  pollfd wanted{descriptor, events, 0};
  return ::poll(&wanted, 1, milliseconds_until(deadline)) > 0;
}

}  // namespace isomem::bootstrap
