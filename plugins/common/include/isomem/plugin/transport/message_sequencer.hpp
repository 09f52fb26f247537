// Adds what UCX and libfabric lack: in-order delivery of messages, the sender's rank, and a
// heartbeat (ping and pong) that detects a cut link.
#pragma once

#include <fmt/core.h>

#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/plugin/transport/table.hpp>
#include <isomem/support/signature.hpp>

namespace isomem::plugin {

// Precedes each message. A ping or a pong is a header with no payload.
struct MessageHeader {
  enum Kind : uint32_t { kMessage, kPing, kPong };
  uint32_t job_tag;  // Filters out other jobs' messages. It does not stop an eavesdropper.
  Kind kind;
  int32_t from;
  uint32_t sequence;
};

class MessageSequencer {
 public:
  MessageSequencer(const isomem_transport_args& args, Outcomes& outcomes, Poller& poller)
      : args_(args),
        outcomes_(outcomes),
        poller_(poller),
        timeout_seconds_(link_timeout(*args.job->services)),
        peers_(args.job->world->count) {
    std::memcpy(&job_tag_, support::sign_record(*args.job, "envelope").data(), sizeof job_tag_);
  }

  // The header of the next message to `pe`. Call sent() once the library has accepted it.
  MessageHeader header_for(int32_t pe) const {
    return make_header(MessageHeader::kMessage, peers_[pe].sent);
  }
  void sent(int32_t pe) { ++peers_[pe].sent; }

  void arrived(const MessageHeader& header, std::span<const char> message) {
    if (header.job_tag != job_tag_ || size_t(header.from) >= peers_.size()) return;
    Peer& peer = peers_[header.from];
    if (peer.silent_ticks > 0) peer.silent_ticks = 0;
    if (header.kind == MessageHeader::kPing) owed_pongs_.insert(header.from);
    if (header.kind == MessageHeader::kPong) peer.silent_ticks = kNoPing;
    if (header.kind != MessageHeader::kMessage) return;
    if (header.sequence != peer.delivered) {
      out_of_order_[{header.from, header.sequence}].assign(message.begin(), message.end());
      return;
    }
    deliver(header.from, message);
    while (const auto next = out_of_order_.extract({header.from, peer.delivered})) {
      deliver(header.from, next.mapped());
    }
  }

  // A peer that has been sent work is pinged at the next tick, and must answer.
  void note_operation(const isomem_operation& operation) {
    Peer& peer = peers_[operation.pe];
    peer.latest_kind = operation.kind;
    peer.latest_bytes = operation.bytes;
    if (std::exchange(peer.used, true)) return;
    watched_.insert(operation.pe);
    poller_.tick_every(std::chrono::milliseconds(timeout_seconds_ * 1000 / kTicksPerTimeout));
  }

  // A ping can queue behind large transfers, so their completion also shows that the peer is alive.
  // A small one may complete into a local buffer, which shows nothing.
  void completed(int32_t pe, uint64_t bytes) {
    if (bytes > (64 << 10) && peers_[pe].silent_ticks > 0) peers_[pe].silent_ticks = 0;
  }

  // Stops expecting an answer from a peer whose connection has ended.
  void forget(int32_t pe) {
    peers_[pe].used = false;
    peers_[pe].silent_ticks = kNoPing;
  }

  void fail(int32_t pe, uint32_t kind, uint64_t bytes, const std::string& cause) {
    outcomes_.fail(pe, fmt::format("{} failed: {}", describe(kind, bytes, pe), cause));
  }

  // Sends the pings and pongs that are due. `send(pe, header)` returns false if it has no room, and
  // is then called again later.
  template <class Send>
  void send_heartbeats(Send send) {
    std::erase_if(owed_pongs_, [&](int32_t pe) {
      return outcomes_.has_failed(pe) || send(pe, make_header(MessageHeader::kPong));
    });
    if (!poller_.take_tick_cheaply()) return;
    std::erase_if(watched_, [&](int32_t pe) { return !check_heartbeat(pe, send); });
    if (watched_.empty()) poller_.tick_every({});
  }

 private:
  // Timeouts count the ticks that this process has seen, so time for which it was suspended does
  // not count against its peers.
  static constexpr int kTicksPerTimeout = 16;
  static constexpr int kSilentTicks = 13;
  static constexpr int kNoPing = -1;

  struct Peer {
    uint32_t sent = 0;
    uint32_t delivered = 0;
    int silent_ticks = kNoPing;
    bool used = false;  // Whether it has been sent work since the last ping.
    bool ping_unsent = false;
    uint32_t latest_kind = 0;
    uint64_t latest_bytes = 0;
  };

  MessageHeader make_header(MessageHeader::Kind kind, uint32_t sequence = 0) const {
    return {job_tag_, kind, args_.job->world->rank, sequence};
  }

  void deliver(int32_t from, std::span<const char> message) {
    ++peers_[from].delivered;
    args_.receive(args_.context, from, message.data(), message.size());
  }

  template <class Send>
  bool check_heartbeat(int32_t pe, Send& send) {
    Peer& peer = peers_[pe];
    if (outcomes_.has_failed(pe)) return false;
    if (peer.silent_ticks == kNoPing) {
      if (!std::exchange(peer.used, false)) return false;
      peer.silent_ticks = 0;
      peer.ping_unsent = true;
    } else if (is_stopped(*args_.job, pe)) {
      peer.silent_ticks = 0;
    } else if (++peer.silent_ticks == kSilentTicks) {
      fail(pe, peer.latest_kind, peer.latest_bytes,
           fmt::format("no answer within NVSHMEM_LINK_TIMEOUT={} s", timeout_seconds_));
      return false;
    }
    if (peer.ping_unsent) peer.ping_unsent = !send(pe, make_header(MessageHeader::kPing));
    return true;
  }

  const isomem_transport_args& args_;
  Outcomes& outcomes_;
  Poller& poller_;
  int timeout_seconds_;
  uint32_t job_tag_ = 0;
  std::vector<Peer> peers_;
  std::map<std::pair<int32_t, uint32_t>, std::vector<char>> out_of_order_;
  std::set<int32_t> watched_;
  std::set<int32_t> owed_pongs_;
};

}  // namespace isomem::plugin
