// Paces connection requests in the order of need, and repeats them with a growing delay.
#include "connector.hpp"

#include <algorithm>
#include <utility>

#include "datagrams.hpp"

namespace isomem::ibrc {
namespace {

using namespace std::chrono_literals;

// The replies to so many requests leave half of our receive queue to other PEs' requests. A
// request leaves this window when it is repeated, so dead peers do not hold up the rest.
constexpr size_t kMaxFirstRequests = Datagrams::kReceives / 2;
// Each may create a QP, which takes a NIC's firmware a fraction of a millisecond.
constexpr int kMaxRequestsInOneCall = 16;
constexpr Connector::Duration kFirstDelay = 20ms;
constexpr uint32_t kMaxDoublings = 5;
constexpr int kMinRequests = 24;  // Before a peer is given up, however short the timeout.
// A longer gap between two requests means that this PE was stopped itself.
constexpr Connector::Duration kMaxSilenceEach = 2s;

}  // namespace

Connector::Duration Connector::timeout_for(std::chrono::seconds link_timeout, int32_t pes) {
  return Duration(link_timeout) * 3 / 4 + pes * 2ms;
}

bool Connector::is_ready(int32_t pe) const {
  const auto found = peers_.find(pe);
  return found != peers_.end() && found->second.state == State::kReady;
}

void Connector::request(int32_t pe) {
  Peer& peer = peers_[pe];
  if (peer.state != State::kUnwanted) return;
  peer.state = State::kUnsent;
  unsent_.push_back(pe);
}

void Connector::received(int32_t pe, MessageKind kind) {
  Peer& peer = peers_[pe];
  const bool is_first = !std::exchange(peer.has_spoken, true);
  if ((is_first || kind == MessageKind::kRequest) && !std::exchange(peer.is_owed_reply, true)) {
    replies_.push_back(pe);
  }
  if (kind == MessageKind::kReply) settle(peer, State::kReady);
}

void Connector::settle(Peer& peer, State state) {
  if (std::exchange(peer.state, state) != State::kAwaited) return;
  --awaited_;
  if (peer.requests == 1) --first_requests_;
}

bool Connector::advance(Time now) {
  bool is_busy = false;
  for (; !replies_.empty() && link_.can_send(); is_busy = true) {
    const int32_t pe = replies_.front();
    replies_.pop_front();
    peers_[pe].is_owed_reply = false;
    if (!link_.send(pe, MessageKind::kReply)) settle(peers_[pe], State::kFailed);
  }
  for (int count = 0; count < kMaxRequestsInOneCall && !unsent_.empty() &&
                      first_requests_ < kMaxFirstRequests && link_.can_send();
       ++count, is_busy = true) {
    const int32_t pe = unsent_.front();
    unsent_.pop_front();
    Peer& peer = peers_[pe];
    if (peer.state != State::kUnsent) continue;
    peer.state = State::kAwaited;
    ++awaited_;
    send_request(pe, peer, now);
  }
  for (; !timers_.empty() && timers_.top().first <= now && link_.can_send(); is_busy = true) {
    const int32_t pe = timers_.top().second;
    timers_.pop();
    if (peers_[pe].state == State::kAwaited) repeat_request(pe, peers_[pe], now);
  }
  return is_busy;
}

// The random part of the delay keeps PEs that have overrun one peer together from doing so again.
void Connector::send_request(int32_t pe, Peer& peer, Time now) {
  const Duration delay = std::min(kFirstDelay * (1 << std::min(peer.requests, kMaxDoublings)),
                                  timeout_ / kMinRequests);
  if (peer.requests == 0) ++first_requests_;
  if (peer.requests == 1) --first_requests_;
  ++peer.requests;
  peer.last_request = now;
  timers_.emplace(now + delay * int(50 + random_() % 50) / 100, pe);
  if (!link_.send(pe, MessageKind::kRequest)) settle(peer, State::kFailed);
}

// Asking whether a peer is stopped costs it a probe, which a peer that is merely busy is spared.
void Connector::repeat_request(int32_t pe, Peer& peer, Time now) {
  peer.silence += std::min(now - peer.last_request, kMaxSilenceEach);
  if (peer.silence > timeout_ / 3 && link_.is_stopped(pe)) peer.silence = timeout_ / 3;
  if (peer.silence < timeout_) return send_request(pe, peer, now);
  settle(peer, State::kFailed);
  link_.give_up(pe);
}

}  // namespace isomem::ibrc
