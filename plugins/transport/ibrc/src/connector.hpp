// Decides when connect messages are sent, and when a peer is given up. It touches no NIC and reads
// no clock, so that a simulation can run it for a whole cluster.
//
// The first PE to need a connection sends a request, and repeats it until it gets a reply. Each PE
// replies to a request, and to the first message of any kind. Messages may cross, repeat or be
// lost.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <queue>
#include <random>
#include <unordered_map>
#include <vector>

#include "wire.hpp"

namespace isomem::ibrc {

class Connector {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;

  class Link {
   public:
    virtual bool can_send() const = 0;
    // Creates the QP for the peer if there is none. Returns false if that peer has failed for good.
    virtual bool send(int32_t pe, MessageKind kind) = 0;
    virtual bool is_stopped(int32_t pe) = 0;
    virtual void give_up(int32_t pe) = 0;

   protected:
    ~Link() = default;
  };

  // How long a peer may stay silent. If all PEs ask it at once, it has a QP to set up for each.
  static Duration timeout_for(std::chrono::seconds link_timeout, int32_t pes);

  Connector(Link& link, Duration timeout, uint32_t seed)
      : link_(link), timeout_(timeout), random_(seed) {}

  // Whether the peer's QP is connected to ours, so that we may post to it.
  bool is_ready(int32_t pe) const;
  // Does nothing if the peer has been requested before, or is ready.
  void request(int32_t pe);
  // To be called once our QP is connected to the one that the message names.
  void received(int32_t pe, MessageKind kind);
  // Sends some of what is due, and returns whether it did anything.
  bool advance(Time now);
  bool is_idle() const { return replies_.empty() && unsent_.empty() && awaited_ == 0; }
  // When to call `advance` again, unless a message or a free send slot comes first.
  Time next_due() const { return awaited_ == 0 ? Time::max() : timers_.top().first; }

 private:
  enum class State : uint8_t { kUnwanted, kUnsent, kAwaited, kReady, kFailed };
  struct Peer {
    State state = State::kUnwanted;
    bool has_spoken = false;
    bool is_owed_reply = false;
    uint32_t requests = 0;
    Time last_request;
    Duration silence{};
  };
  using Timer = std::pair<Time, int32_t>;

  void send_request(int32_t pe, Peer& peer, Time now);
  void repeat_request(int32_t pe, Peer& peer, Time now);
  void settle(Peer& peer, State state);

  Link& link_;
  Duration timeout_;
  std::minstd_rand random_;
  std::unordered_map<int32_t, Peer> peers_;
  std::deque<int32_t> replies_;
  std::deque<int32_t> unsent_;
  std::priority_queue<Timer, std::vector<Timer>, std::greater<>> timers_;
  size_t awaited_ = 0;
  size_t first_requests_ = 0;  // Awaited, and not yet repeated.
};

}  // namespace isomem::ibrc
