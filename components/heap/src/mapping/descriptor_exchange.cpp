#include "mapping/descriptor_exchange.hpp"

#include <algorithm>
#include <chrono>
#include <functional>
#include <isomem/support/fail.hpp>
#include <utility>

namespace isomem::heap {
namespace {

// Linux counts all of a user's descriptors in flight against RLIMIT_NOFILE, so a PE asks only a
// few peers at a time.
constexpr int kMaxUnanswered = 8;
constexpr int kMaxDatagramsPerPass = 256;
constexpr int kRetryMilliseconds = 1;
constexpr std::chrono::milliseconds kProbeInterval{100};

}  // namespace

void DescriptorExchange::run(const std::vector<Peer>& peers, const Descriptor& mine,
                             const Receiver& receive) {
  for (const Peer& peer : peers) states_.push_back({peer});
  auto last_probe = std::chrono::steady_clock::now();
  while (true) {
    // A peer that has finished closes its socket too, but its grant is then in our queue. So a
    // closed socket means a failure only after the queue has been drained.
    const bool drained = receive_messages();
    for (const PeerState& state : states_) {
      if (!drained || !state.socket_closed || state.done()) continue;
      support::fail(ISOMEM_ERROR_PEER_FAILED,
                    "cannot exchange heap memory with PE {}: it has ended, or is in another "
                    "network namespace (NVSHMEM_DISABLE_P2P=1 maps no peer)",
                    state.peer.pe);
    }
    const bool all_sent = send_messages(mine);

    // Mapping is slow, so it comes after the peers have had their answers.
    for (PeerState& state : states_) {
      if (state.theirs.is_open()) receive(state.peer.pe, std::exchange(state.theirs, {}));
    }
    if (std::all_of(states_.begin(), states_.end(), std::mem_fn(&PeerState::done))) return;

    socket_.wait(all_sent ? static_cast<int>(kProbeInterval.count()) : kRetryMilliseconds);
    if (const auto now = std::chrono::steady_clock::now(); now - last_probe >= kProbeInterval) {
      probe_peers();
      last_probe = now;
    }
  }
}

// Returns whether the socket's queue is now empty. It reads a limited number of messages, so a
// flood of junk cannot keep it from returning.
bool DescriptorExchange::receive_messages() {
  for (int count = 0; count < kMaxDatagramsPerPass; ++count) {
    Message message{};
    std::optional<DatagramSocket::Datagram> datagram = socket_.receive(&message, sizeof message);
    if (!datagram) return true;
    if (datagram->bytes == sizeof message) accept(message, std::move(datagram->attached));
  }
  return false;
}

void DescriptorExchange::accept(const Message& message, Descriptor attached) {
  const auto state = std::find_if(states_.begin(), states_.end(), [&](const PeerState& known) {
    return known.peer.name == message.sender;
  });
  if (state == states_.end()) return;

  const SignedFields fields{message.kind, message.sender, name()};
  if (!support::is_signed(job_, fields, message.signature)) return;

  if (message.kind == Kind::kRequest) {
    state->request_received = true;
  } else if (!state->grant_received) {
    if (!attached.is_open()) {
      support::fail(ISOMEM_ERROR_INTERNAL,
                    "cannot receive the memory of PE {}: too many open files (see ulimit -n)",
                    state->peer.pe);
    }
    state->theirs = std::move(attached);
    state->grant_received = true;
    --unanswered_;
  }
}

// Returns whether every message that was due has been sent.
bool DescriptorExchange::send_messages(const Descriptor& mine) {
  bool all_sent = true;
  for (PeerState& state : states_) {
    if (!state.request_sent && unanswered_ < kMaxUnanswered) {
      state.request_sent = send(state, Kind::kRequest, {});
      unanswered_ += state.request_sent ? 1 : 0;
      all_sent &= state.request_sent;
    }
    if (state.request_received && !state.grant_sent) {
      state.grant_sent = send(state, Kind::kGrant, mine);
      all_sent &= state.grant_sent;
    }
  }
  return all_sent;
}

bool DescriptorExchange::send(PeerState& state, Kind kind, const Descriptor& attached) {
  if (state.socket_closed) return false;  // Another process may have taken its name.
  const Message message{kind, name(),
                        support::sign_record(job_, SignedFields{kind, name(), state.peer.name})};
  const DatagramSocket::Delivery delivery =
      socket_.send(state.peer.name, &message, sizeof message, attached);
  state.socket_closed = delivery == DatagramSocket::Delivery::kNoReceiver;
  return delivery == DatagramSocket::Delivery::kDone;
}

void DescriptorExchange::probe_peers() {
  for (PeerState& state : states_) {
    if (!state.done() && !DatagramSocket::exists(state.peer.name)) state.socket_closed = true;
  }
}

}  // namespace isomem::heap
