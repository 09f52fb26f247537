// Closes a socket in forked children, where an open copy would hide this process's death from
// peers.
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
    Registry& all = registry();
    const std::lock_guard lock(all.mutex);
    all.descriptors.insert(descriptor);
  }
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork() {
    Registry& all = registry();
    const std::lock_guard lock(all.mutex);
    all.descriptors.erase(descriptor_);
  }

 private:
  struct Registry {
    std::mutex mutex;
    std::set<int> descriptors;
  };

  // Never destroyed, since sockets are used during exit.
  static Registry& registry() {
    static Registry* const all = new Registry;
    [[maybe_unused]] static const int hooked = pthread_atfork(
        [] { all->mutex.lock(); }, [] { all->mutex.unlock(); }, [] { close_all(*all); });
    return *all;
  }

  // Runs in the child. It puts an unconnected socket at each number, since the objects that own the
  // descriptors may still close them.
  static void close_all(Registry& all) {
    const int placeholder = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (const int descriptor : all.descriptors) dup3(placeholder, descriptor, O_CLOEXEC);
    close(placeholder);
    all.mutex.unlock();
  }

  int descriptor_;
};

}  // namespace isomem::tcp
