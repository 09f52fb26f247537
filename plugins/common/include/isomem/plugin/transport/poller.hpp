// An epoll set with a periodic timer, which gives the progress thread one descriptor to sleep on.
#pragma once

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <span>

#include <isomem/support/descriptor.hpp>
#include <isomem/support/services.hpp>

namespace isomem::plugin {

class Poller {
 public:
  static constexpr uint64_t kTick = ~uint64_t{0};  // The tag of the timer's events.

  Poller() { control(EPOLL_CTL_ADD, timer_.get(), EPOLLIN, kTick); }

  int descriptor() const { return epoll_.get(); }
  void add(int descriptor, uint64_t tag) { control(EPOLL_CTL_ADD, descriptor, EPOLLIN, tag); }
  void change(int descriptor, uint64_t tag, bool also_writable = false) {
    control(EPOLL_CTL_MOD, descriptor, also_writable ? EPOLLIN | EPOLLOUT : EPOLLIN, tag);
  }
  // Closing is not enough while a forked child shares the descriptor.
  void remove(int descriptor) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

  // A period of zero stops the timer.
  void tick_every(std::chrono::microseconds period) {
    if (period == period_) return;
    period_ = period;
    const timespec time{period.count() / 1000000, period.count() % 1000000 * 1000};
    const itimerspec repeating{time, time};
    support::checked(timerfd_settime(timer_.get(), 0, &repeating, nullptr), "timerfd_settime");
  }

  // Whether the timer has expired since the last call.
  bool take_tick() {
    uint64_t ticks = 0;
    return read(timer_.get(), &ticks, sizeof ticks) > 0;
  }

  // The same for a caller that spins: it makes a system call once a millisecond at most.
  bool take_tick_cheaply() {
    if (period_.count() == 0) return false;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_read_) return false;
    next_read_ = now + std::chrono::milliseconds(1);
    return take_tick();
  }
  int descriptor_for_sleep() {
    next_read_ = {};
    return descriptor();
  }

  // Returns the ready events without waiting. They are valid until the next call.
  std::span<const epoll_event> ready() {
    const int count = epoll_wait(epoll_.get(), events_.data(), events_.size(), 0);
    return {events_.data(), count > 0 ? size_t(count) : 0};
  }

 private:
  void control(int action, int descriptor, uint32_t events, uint64_t tag) {
    epoll_event event{.events = events, .data = {.u64 = tag}};
    support::checked(epoll_ctl(epoll_.get(), action, descriptor, &event), "epoll_ctl");
  }

  support::Descriptor epoll_{support::checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  support::Descriptor timer_{support::checked(
      timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd_create")};
  std::chrono::microseconds period_{};
  std::chrono::steady_clock::time_point next_read_;
  std::array<epoll_event, 64> events_{};
};

}  // namespace isomem::plugin
