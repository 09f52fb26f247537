// Closes a socket in forked children, where an open copy would hide this process's death.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <set>

namespace isomem::tcp {

// Destroy it before the socket is closed.
class CloseOnFork {
 public:
  explicit CloseOnFork(int descriptor) : descriptor_(descriptor) {
    [[maybe_unused]] static const int hooked =
        pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); }, close_all);
    const std::lock_guard lock(mutex_);
    all_.insert(descriptor);
  }
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork() {
    const std::lock_guard lock(mutex_);
    all_.erase(descriptor_);
  }

 private:
  // Runs in the child. It puts an unconnected socket at each number, since the objects that own the
  // descriptors may still close them.
  static void close_all() {
    const int placeholder = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (const int descriptor : all_) dup3(placeholder, descriptor, O_CLOEXEC);
    close(placeholder);
    mutex_.unlock();
  }

  static inline std::mutex mutex_;
  // Never destroyed, since sockets are used during exit.
  static inline std::set<int>& all_ = *new std::set<int>;
  int descriptor_;
};

}  // namespace isomem::tcp
