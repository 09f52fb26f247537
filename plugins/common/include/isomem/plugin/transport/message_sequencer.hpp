// What a transport adds to a library whose messages may overtake each other, do not name their
// sender, and vanish without a word on a cut link.
#pragma once

#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/plugin/transport/table.hpp>
#include <isomem/support/signature.hpp>

namespace isomem::plugin {

// Goes before each message. A ping and a pong are an envelope alone.
struct Envelope {
  enum Kind : uint32_t { kMessage, kPing, kPong };
  uint32_t job;  // Keeps out other jobs' strays. It is no defence against a listener on the wire.
  Kind kind;
  int32_t from;
  uint32_t number;
};

class Correspondence {
 public:
  Correspondence(const isomem_transport_args& args, Outcomes& outcomes, Poller& poller)
      : args_(args),
        outcomes_(outcomes),
        poller_(poller),
        timeout_seconds_(link_timeout(*args.job->services)),
        peers_(args.job->world->count) {
    std::memcpy(&job_, support::sign_record(*args.job, "envelope").data(), sizeof job_);
  }

  // For the next message to `pe`; call sent once the library has taken it.
  Envelope envelope_for(int32_t pe) const { return envelope(Envelope::kMessage, peers_[pe].sent); }
  void sent(int32_t pe) { ++peers_[pe].sent; }

  void arrived(const Envelope& envelope, std::span<const char> message) {
    if (envelope.job != job_ || size_t(envelope.from) >= peers_.size()) return;
    Peer& peer = peers_[envelope.from];
    if (peer.silent_ticks > 0) peer.silent_ticks = 0;
    if (envelope.kind == Envelope::kPing) owed_pongs_.insert(envelope.from);
    if (envelope.kind == Envelope::kPong) peer.silent_ticks = kNoPing;
    if (envelope.kind != Envelope::kMessage) return;
    if (envelope.number != peer.delivered) {
      early_[{envelope.from, envelope.number}].assign(message.begin(), message.end());
      return;
    }
    deliver(envelope.from, message);
    while (const auto next = early_.extract({envelope.from, peer.delivered})) {
      deliver(envelope.from, next.mapped());
    }
  }

  // A peer that has been offered work is pinged at the next tick, and must answer.
  void offered(const isomem_operation& operation) {
    Peer& peer = peers_[operation.pe];
    peer.latest_kind = operation.kind;
    peer.latest_bytes = operation.bytes;
    if (std::exchange(peer.used, true)) return;
    watched_.insert(operation.pe);
    poller_.tick_every(std::chrono::milliseconds(timeout_seconds_ * 1000 / kTicksPerTimeout));
  }

  // A ping may queue behind large transfers. Small ones complete into a buffer, and prove nothing.
  void completed(int32_t pe, uint64_t bytes) {
    if (bytes > (64 << 10) && peers_[pe].silent_ticks > 0) peers_[pe].silent_ticks = 0;
  }

  // Stops expecting an answer from a peer whose connection has ended.
  void forget(int32_t pe) {
    peers_[pe].used = false;
    peers_[pe].silent_ticks = kNoPing;
  }

  void fail(int32_t pe, uint32_t kind, uint64_t bytes, const std::string& cause) {
    outcomes_.fail(pe, describe(kind, bytes, pe) + " failed: " + cause);
  }

  // `send(pe, envelope)` gives false to be asked again later.
  template <class Send>
  void keep_up(Send send) {
    std::erase_if(owed_pongs_, [&](int32_t pe) {
      return outcomes_.has_failed(pe) || send(pe, envelope(Envelope::kPong));
    });
    if (!poller_.take_tick_cheaply()) return;
    std::erase_if(watched_, [&](int32_t pe) { return !keep_watching(pe, send); });
    if (watched_.empty()) poller_.tick_every({});
  }
  bool owes_pongs() const { return !owed_pongs_.empty(); }

 private:
  // Time is counted in ticks that were seen, so a job that was suspended does not blame its peers.
  static constexpr int kTicksPerTimeout = 16;
  static constexpr int kSilentTicks = 13;
  static constexpr int kNoPing = -1;

  struct Peer {
    uint32_t sent = 0;
    uint32_t delivered = 0;
    int silent_ticks = kNoPing;
    bool used = false;  // Since the last ping.
    bool ping_unsent = false;
    uint32_t latest_kind = 0;
    uint64_t latest_bytes = 0;
  };

  Envelope envelope(Envelope::Kind kind, uint32_t number = 0) const {
    return {job_, kind, args_.job->world->rank, number};
  }

  void deliver(int32_t from, std::span<const char> message) {
    ++peers_[from].delivered;
    args_.receive(args_.context, from, message.data(), message.size());
  }

  template <class Send>
  bool keep_watching(int32_t pe, Send& send) {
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
           "no answer within NVSHMEM_LINK_TIMEOUT=" + std::to_string(timeout_seconds_) + " s");
      return false;
    }
    if (peer.ping_unsent) peer.ping_unsent = !send(pe, envelope(Envelope::kPing));
    return true;
  }

  const isomem_transport_args& args_;
  Outcomes& outcomes_;
  Poller& poller_;
  int timeout_seconds_;
  uint32_t job_ = 0;
  std::vector<Peer> peers_;
  std::map<std::pair<int32_t, uint32_t>, std::vector<char>> early_;
  std::set<int32_t> watched_;
  std::set<int32_t> owed_pongs_;
};

}  // namespace isomem::plugin
