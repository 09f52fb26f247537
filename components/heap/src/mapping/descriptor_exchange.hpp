// Exchanges file descriptors between the PEs of one machine.
#pragma once

#include <isomem/abi/services.h>

#include <functional>
#include <isomem/support/signature.hpp>
#include <vector>

#include "mapping/datagram_socket.hpp"

namespace isomem::heap {

// Each PE sends each peer a request, and the peer answers with a grant that carries its descriptor.
// Both messages are signed with the job's secret over the random names of the two sockets, so they
// cannot be forged or replayed. An object serves one exchange, so concurrent exchanges share
// nothing.
class DescriptorExchange {
 public:
  struct Peer {
    int32_t pe;
    DatagramSocket::Name name;
  };
  using Receiver = std::function<void(int32_t pe, const Descriptor& theirs)>;

  explicit DescriptorExchange(const isomem_job& job) : job_(job) {}

  // The peers must learn this name before run().
  const DatagramSocket::Name& name() const { return socket_.name(); }

  // Sends `mine` to every peer, and calls `receive` with each peer's descriptor. Throws PEER_FAILED
  // if a peer closes its socket early, because it has died or failed.
  void run(const std::vector<Peer>& peers, const Descriptor& mine, const Receiver& receive);

 private:
  enum class Kind : uint8_t { kRequest = 1, kGrant = 2 };

  struct Message {
    Kind kind;
    DatagramSocket::Name sender;
    support::Signature signature;
  };
  struct SignedFields {
    Kind kind;
    DatagramSocket::Name from;
    DatagramSocket::Name to;
    char purpose[12] = "isomem heap";
  };

  struct PeerState {
    Peer peer;
    bool request_sent = false;
    bool grant_received = false;
    bool request_received = false;
    bool grant_sent = false;
    bool socket_closed = false;
    Descriptor theirs;

    bool done() const { return grant_received && grant_sent; }
  };

  bool receive_messages();
  void accept(const Message& message, Descriptor attached);
  bool send_messages(const Descriptor& mine);
  bool send(PeerState& state, Kind kind, const Descriptor& attached);
  void probe_peers();

  const isomem_job& job_;
  DatagramSocket socket_;
  std::vector<PeerState> states_;
  int unanswered_ = 0;
};

}  // namespace isomem::heap
