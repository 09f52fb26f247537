// Many descriptors and a clock tick behind one descriptor, on which a progress thread can sleep.
#pragma once

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <span>
#include <string>

#include <isomem/support/error.hpp>
#include <isomem/support/services.hpp>

namespace isomem::plugin {

// Passes on a system call's result, or throws its errno.
inline int must(int result, const char* call) {
  if (result >= 0) return result;
  throw support::Error(ISOMEM_ERROR_NETWORK, std::string(call) + ": " + std::strerror(errno));
}

class Poller {
 public:
  static constexpr uint64_t kTick = ~uint64_t{0};  // The tag of the clock's events.

  Poller() { control(EPOLL_CTL_ADD, timer_.value, EPOLLIN, kTick); }

  int descriptor() const { return epoll_.value; }
  void add(int descriptor, uint64_t tag) { control(EPOLL_CTL_ADD, descriptor, EPOLLIN, tag); }
  void change(int descriptor, uint64_t tag, bool also_writable = false) {
    control(EPOLL_CTL_MOD, descriptor, also_writable ? EPOLLIN | EPOLLOUT : EPOLLIN, tag);
  }
  // Closing is not enough while a forked child shares the descriptor.
  void remove(int descriptor) { epoll_ctl(epoll_.value, EPOLL_CTL_DEL, descriptor, nullptr); }

  // Zero stops the clock.
  void tick_every(std::chrono::microseconds period) {
    if (period == period_) return;
    period_ = period;
    const timespec time{period.count() / 1000000, period.count() % 1000000 * 1000};
    const itimerspec repeating{time, time};
    must(timerfd_settime(timer_.value, 0, &repeating, nullptr), "timerfd_settime");
  }

  // Whether the clock has ticked since the last call.
  bool take_tick() {
    uint64_t ticks = 0;
    return read(timer_.value, &ticks, sizeof ticks) > 0;
  }

  // The same for a caller that spins: it makes a system call once a millisecond at most.
  bool take_tick_cheaply() {
    if (period_.count() == 0) return false;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_look_) return false;
    next_look_ = now + std::chrono::milliseconds(1);
    return take_tick();
  }
  int descriptor_for_sleep() {
    next_look_ = {};
    return descriptor();
  }

  // Valid until the next call. Never waits.
  std::span<const epoll_event> ready() {
    const int count = epoll_wait(epoll_.value, events_.data(), events_.size(), 0);
    return {events_.data(), count > 0 ? size_t(count) : 0};
  }

 private:
  struct Owned {
    explicit Owned(int descriptor) : value(descriptor) {}
    Owned(const Owned&) = delete;
    ~Owned() { close(value); }
    int value;
  };

  void control(int action, int descriptor, uint32_t events, uint64_t tag) {
    epoll_event event{.events = events, .data = {.u64 = tag}};
    must(epoll_ctl(epoll_.value, action, descriptor, &event), "epoll_ctl");
  }

  Owned epoll_{must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  Owned timer_{must(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd_create")};
  std::chrono::microseconds period_{};
  std::chrono::steady_clock::time_point next_look_;
  std::array<epoll_event, 64> events_{};
};

}  // namespace isomem::plugin
