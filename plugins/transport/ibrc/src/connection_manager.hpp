// Sets up connections on first use: PEs exchange the QPNs and PSNs of their RC QPs over one
// unreliable datagram (UD) QP.
#pragma once

#include <map>
#include <optional>

#include <isomem/plugin/verbs/port.hpp>
#include <isomem/support/signature.hpp>

namespace isomem::ibrc {

using namespace verbs;

// The wr_id of a work request (WR). All QPs share one CQ, so it says whose WR has completed.
struct WrId {
  enum Owner : uint32_t { kSend, kReceive, kConnectSend, kConnectReceive };
  Owner owner : 2;
  uint32_t pe : 30;
  uint32_t number;  // A send's position in its QP's sequence, or the index of a receive buffer.
};

// The transport's address, which every PE gets from every other at init.
struct EndpointInfo {
  PortAddress port_address;
  uint32_t cm_qpn;
  uint64_t instance;  // Random, so that a message for an earlier endpoint cannot be replayed.
  uint64_t flush_address;
  uint32_t flush_rkey;
};

// Tells a peer the QPN and first PSN of our RC QP to it.
struct ConnectMessage {
  // A reply also says that the sender's QP is ready to receive.
  enum Kind : uint32_t { kRequest, kReply };

  uint64_t instance;  // The receiver's EndpointInfo::instance.
  int32_t from;
  uint32_t qpn;
  uint32_t psn;
  Kind kind;
};

class ConnectionManager {
 public:
  static constexpr size_t kSends = 64;
  static constexpr size_t kReceives = 256;

  ConnectionManager(const Port& port, const isomem_job& job);

  uint32_t qpn() const { return qp_->qp_num; }
  uint64_t instance() const { return instance_; }

  // The message may be dropped, here or in the network, so the caller repeats it.
  void send(int32_t pe, const EndpointInfo& peer, const ConnectMessage& message);
  void sent() { --sending_; }
  // Returns nothing unless a PE of this job has signed the datagram.
  std::optional<ConnectMessage> received(const ibv_wc& wc);

 private:
  struct Datagram {
    ConnectMessage message;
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
  uint64_t instance_;
  Registered<Datagrams> buffers_;
  std::map<int32_t, plugin::Handle<ibv_ah, ibv_destroy_ah>> address_handles_;
  QueuePair qp_;
  size_t sending_ = 0;
  size_t next_send_ = 0;
};

}  // namespace isomem::ibrc
