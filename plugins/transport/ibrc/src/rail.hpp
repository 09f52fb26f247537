// One of a PE's ports, with its RC QPs to the peers' ports of the same index. The first rail
// carries everything. The others carry parts of large transfers.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "connector.hpp"
#include "rc_queue.hpp"

namespace isomem::ibrc {

// What the rails of a PE share.
struct RailContext {
  isomem_transport_args args;
  plugin::Outcomes outcomes;
  Endpoints own{};
  // By PE, if they have agreed on their first ports. Otherwise those are the transport's addresses.
  std::vector<EndpointInfo> agreed;
  std::unordered_map<int32_t, Endpoints> peers;  // Of those that have sent a connect message.
};

class Rail final : private Connector::Link {
 public:
  Rail(RailContext& context, const PortName& name, size_t index);

  const PortName& name() const { return name_; }
  const Port& port() const { return port_; }
  EndpointInfo endpoint() const { return datagrams_.endpoint(); }

  // Null until messages have passed both ways between this port and the peer's. The first call
  // starts that, and `cause` is named if it fails.
  RcQueue* ready_queue(int32_t pe, const isomem_operation& cause);

  // Returns whether it has left this port.
  bool send_probe(const EndpointInfo& peer, uint32_t round);
  bool has_probe_from(int32_t pe, uint32_t round) const { return probes_.contains({pe, round}); }

  bool progress();
  // Returns false if there is work. Otherwise the port's completion channel signals the next, or
  // it is due at a known time.
  bool prepare_to_sleep();
  Connector::Time next_due() const { return connector_.next_due(); }

 private:
  struct Peer {
    std::unique_ptr<RcQueue> queue;
    uint32_t cause_kind = 0;  // Of the operation that has asked for the connection, if any.
    uint32_t cause_bytes = 0;
    int route_error = 0;  // An errno value.
  };

  bool can_send() const override { return datagrams_.can_send(); }
  bool send(int32_t pe, MessageKind kind) override;
  bool is_stopped(int32_t pe) override;
  void give_up(int32_t pe) override;

  RcQueue& queue_to(int32_t pe);
  EndpointInfo endpoint_of(int32_t pe) const;
  void fail_connection(int32_t pe, const std::string& why);
  void poll();
  void handle(const ibv_wc& wc);
  void on_message(const ConnectMessage& message);

  RailContext& context_;
  const isomem_job& job_;
  PortName name_;
  size_t index_;
  Port port_;
  SharedResources shared_{port_};
  Datagrams datagrams_{port_, job_};
  Connector connector_;
  uint32_t depth_;
  std::unordered_map<int32_t, Peer> peers_;
  std::unordered_map<uint32_t, int32_t> pe_by_qpn_;  // Says where a received message comes from.
  std::set<std::pair<int32_t, uint32_t>> probes_;
  std::array<ibv_wc, 32> wcs_{};
  size_t polled_ = 0;
};

}  // namespace isomem::ibrc
