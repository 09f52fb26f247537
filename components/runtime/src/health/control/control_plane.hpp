// The control plane: carries messages between the PEs' monitors, and detects lost PEs. It is
// independent of the data path, and not thread-safe.
#pragma once

#include <poll.h>

#include <map>
#include <optional>
#include <set>

#include "health/control/local_link.hpp"
#include "health/control/process_watch.hpp"
#include "health/control/remote_link.hpp"
#include "membership.hpp"

namespace isomem::runtime {

// The descriptors on which the monitor sleeps, and for how long at most.
struct PollSet {
  std::vector<pollfd> descriptors;
  std::chrono::milliseconds timeout;

  void add(int descriptor) { descriptors.push_back({descriptor, POLLIN, 0}); }
  void wait() { poll(descriptors.data(), descriptors.size(), static_cast<int>(timeout.count())); }
};

class ControlPlane {
 public:
  // Collective. A link that fails to open on one PE is dropped by all.
  explicit ControlPlane(const Membership& members);

  int32_t me() const { return members_.me(); }
  int32_t count() const { return members_.count(); }
  bool reaches(int32_t pe) const;

  // Messages to one PE arrive in order. They are queued here, and sent by exchange().
  void send(int32_t pe, ControlMessage message);
  void broadcast(const ControlMessage& message);
  void broadcast_with_ack(ControlMessage message);
  bool awaits_acks() const { return !unacked_.empty(); }

  // Ensures that the loss of `pe` is detected. It must be called periodically.
  void send_heartbeat(int32_t pe);

  // Sends and receives without blocking.
  ControlEvents exchange();
  void add_descriptors(PollSet& poll_set);

  // Makes local peers stop waiting for this PE's acks. The remote link stays open, because only it
  // shows when a remote PE exits.
  void close_local();
  // Whether `pe`'s process is known to have ended. This still works after close_local().
  bool has_ended(int32_t pe) const;

 private:
  bool sees_process(int32_t pe) const;
  void watch_processes();

  const Membership& members_;
  std::optional<LocalLink> local_;
  std::optional<RemoteLink> remote_;
  std::vector<ProcessWatch> processes_;
  std::map<int32_t, PeerLoss::Kind> lost_;
  std::multiset<int32_t> unacked_;
  int32_t watched_ = -1;
  Clock::time_point next_heartbeat_;
};

}  // namespace isomem::runtime
