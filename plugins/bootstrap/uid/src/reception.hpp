// The listening side of unique ids: one thread and one socket a process, however many ids it makes.
#pragma once

#include "network.hpp"

#include <boost/asio/io_context.hpp>

#include <list>
#include <map>
#include <mutex>

namespace isomem::bootstrap {

class Reception {
 public:
  // An id belongs to no object and has no end, so this lasts as long as the process.
  static Reception& of_this_process();

  // Whether the id leads to this process. It starts nothing.
  static bool is_hosting(const Venue& venue);

  // Takes callers for `id` from now on. Port 0 asks for any port; the result has the real one.
  Venue host(const UniqueId& id, Sign sign);

 private:
  struct Listener;
  struct Caller;
  struct Meeting;
  struct Booking {
    Prover prover;
    Venue venue;
    std::shared_ptr<Meeting> meeting;  // From the first PE on.
  };

  void start_thread();
  std::shared_ptr<Listener> listen(const Address& address);
  void await_callers(const std::shared_ptr<Listener>& listener);
  void accept_callers(const std::shared_ptr<Listener>& listener);
  void challenge(Descriptor socket);
  void judge(Caller& caller);
  void admit(Booking& booking, Caller& caller);

  const pid_t process_ = ::getpid();
  asio::io_context context_;
  std::list<std::weak_ptr<Caller>> unproven_;  // Oldest first. The thread's alone.

  std::mutex mutex_;  // Guards the rest.
  bool has_thread_ = false;
  std::map<Address, std::shared_ptr<Listener>> listeners_;  // By the address asked for.
  std::map<uint64_t, Booking> bookings_;                    // By serial, until all PEs have come.
};

}  // namespace isomem::bootstrap
