// Swaps file descriptors between the PEs of one machine.
#pragma once

#include <isomem/abi/services.h>

#include <array>
#include <functional>
#include <vector>

#include "mapping/datagram_socket.hpp"

namespace isomem::heap {

// Each PE asks each peer for its descriptor, and grants its own in answer. Requests and grants are
// signed with the job's secret over both mailboxes' random names, so neither can be forged or used
// again. An object serves one exchange, so concurrent exchanges share nothing.
class DescriptorExchange {
 public:
  struct Peer {
    int32_t pe;
    Mailbox::Name name;
  };
  using Receiver = std::function<void(int32_t pe, const Descriptor& theirs)>;

  explicit DescriptorExchange(const isomem_job& job) : job_(job) {}

  // What the peers must learn before run().
  const Mailbox::Name& name() const { return mailbox_.name(); }

  // Gives `mine` to every peer, and each of theirs to `receive`. Throws PEER_FAILED if a peer
  // closes its mailbox early, by dying or by giving up.
  void run(const std::vector<Peer>& peers, const Descriptor& mine, const Receiver& receive);

 private:
  enum class Kind : uint8_t { kRequest = 1, kGrant = 2 };
  using Signature = std::array<uint8_t, ISOMEM_SIGNATURE_BYTES>;

  struct Message {
    Kind kind;
    Mailbox::Name sender;
    Signature signature;
  };

  struct Partner {
    Peer peer;
    bool asked = false;
    bool received = false;
    bool asks = false;
    bool granted = false;
    bool gone = false;
    Descriptor theirs;

    bool done() const { return received && granted; }
  };

  Signature sign(Kind kind, const Mailbox::Name& from, const Mailbox::Name& to) const;
  bool read_mail();
  void accept(const Message& message, Descriptor attached);
  bool write_mail(const Descriptor& mine);
  bool post(Partner& partner, Kind kind, const Descriptor& attached);
  void look_for_the_dead();

  const isomem_job& job_;
  Mailbox mailbox_;
  std::vector<Partner> partners_;
  int unanswered_ = 0;
};

}  // namespace isomem::heap
