// One datagram queue pair, over which PEs tell each other the numbers of their connected ones.
#pragma once

#include <map>
#include <optional>

#include <isomem/plugin/verbs/port.hpp>
#include <isomem/support/signature.hpp>

namespace isomem::ibrc {

// What every PE learns of every other at init.
struct Address {
  Route route;
  uint32_t offer_queue;
  uint64_t instance;  // Random, so that an offer to an earlier endpoint is worth nothing.
  uint64_t flush_address;
  uint32_t flush_key;
};

struct Offer {
  uint64_t instance;  // The receiver's.
  int32_t from;
  uint32_t queue_pair;
  uint32_t first_packet;
  uint32_t is_answer;  // The sender's queue pair can receive, and it needs no reply.
};

class Offers {
 public:
  static constexpr size_t kSends = 64;
  static constexpr size_t kReceives = 256;

  Offers(const Port& port, const isomem_job& job);

  uint32_t queue_number() const { return queue_->qp_num; }
  uint64_t instance() const { return instance_; }

  // It may get lost, here or on the way.
  void send(int32_t pe, const Address& address, const Offer& offer);
  void sent() { --sending_; }
  // Nothing for a datagram that no PE of this job signed.
  std::optional<Offer> received(const ibv_wc& completion);

 private:
  struct Datagram {
    Offer offer;
    support::Signature signature;
  };
  struct Datagrams {
    Datagram sends[kSends];
    struct {
      ibv_grh header;
      Datagram datagram;
    } receives[kReceives];
  };

  void post_receive(uint32_t index);

  const Port& port_;
  const isomem_job& job_;
  uint64_t instance_ = 0;
  Pinned<Datagrams> buffers_;
  std::map<int32_t, plugin::Handle<ibv_ah, ibv_destroy_ah>> paths_;
  QueuePair queue_;
  size_t sending_ = 0;
  size_t next_send_ = 0;
};

}  // namespace isomem::ibrc
