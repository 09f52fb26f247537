// The transport over verbs: one reliably connected (RC) queue pair (QP) for each peer in use.
#include <unordered_map>
#include <utility>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/plugin/transport/table.hpp>
#include "connection.hpp"

namespace isomem::ibrc {
namespace {

constexpr std::chrono::milliseconds kConnectRetryPeriod{100};

class IbrcTransport {
 public:
  using Registration = ibrc::Registration;

  explicit IbrcTransport(const isomem_transport_args& args)
      : args_(args), port_(args), peers_(args.job->world->count) {
    const int depth =
        static_cast<int>(support::number_setting(*args.job->services, "NVSHMEM_QP_DEPTH"));
    // One QP may use at most a quarter of the CQ, so that a stalled peer cannot block the others.
    const int most = std::min(port_.device().max_qp_wr, shared_.free_cqes() / 4);
    depth_ = std::max(std::min(depth, most), 2);
    // Creating a trial QP now makes an unsuitable NIC fail while another transport can still be
    // chosen.
    const Connection trial(0, address(), port_, shared_, depth_, outcomes_);
    poller_.add(port_.comp_channel()->fd, 0);
  }

  isomem_transport_capabilities capabilities() const {
    const bool atomics = port_.device().atomic_cap != IBV_ATOMIC_NONE;
    return {.flags = uint64_t(ISOMEM_TRANSPORT_RMA | ISOMEM_TRANSPORT_ORDERED |
                              ISOMEM_TRANSPORT_OFFLOAD | ISOMEM_TRANSPORT_DEVICE_MEMORY |
                              ISOMEM_TRANSPORT_DMABUF) |
                     (atomics ? ISOMEM_TRANSPORT_ATOMICS : 0),
            .max_transfer_bytes = std::min(port_.max_transfer_bytes(), 1U << 30),
            .max_message_bytes = sizeof(MessageBuffer)};
  }
  std::string device() const { return port_.name(); }
  EndpointInfo address() const {
    return {port_.address(), cm_.qpn(), cm_.instance(),
            reinterpret_cast<uint64_t>(shared_.flush_target().addr), shared_.flush_target().rkey};
  }
  plugin::Outcomes& outcomes() { return outcomes_; }

  std::unique_ptr<Registration> register_memory(const isomem_memory_range& range,
                                                isomem_remote_key& key) {
    auto made =
        std::make_unique<Registration>(Registration{port_.register_memory(range), range.memory});
    plugin::write_key(key, RemoteKey{made->mr->rkey, range.memory});
    return made;
  }
  void unregister_memory(Registration&) {}

  size_t submit(std::span<const isomem_operation> operations) {
    size_t accepted = 0;
    while (accepted < operations.size()) {
      const isomem_operation& first = operations[accepted];
      size_t taken = 0;
      if (!outcomes_.has_failed(first.pe)) {
        with_peer(first.pe, [&] { taken = post(operations.subspan(accepted)); });
      }
      if (outcomes_.has_failed(first.pe)) taken = 1;
      if (taken == 0) break;
      accepted += taken;
    }
    return accepted;
  }

  bool progress() {
    if (polled_ == 0) poll();
    const std::span completions(wcs_.data(), std::exchange(polled_, 0));
    for (const ibv_wc& wc : completions) handle(wc);
    if (poller_.take_tick_cheaply()) retry_connects();
    return !completions.empty();
  }

  // A CQE that arrived before the CQ was armed raises no event, so the CQ is polled once more.
  int prepare_to_sleep() {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(port_.comp_channel(), &cq, &context) == 0) ibv_ack_cq_events(cq, 1);
    check(ibv_req_notify_cq(port_.cq(), 0), "ibv_req_notify_cq");
    if (polled_ == 0) poll();
    return polled_ == 0 ? poller_.descriptor_for_sleep() : -1;
  }

 private:
  struct Peer {
    std::unique_ptr<Connection> connection;
    bool ready = false;  // The peer's QP is connected to ours, so we may post sends.
  };

  // A connection request with no reply yet. `operation` describes what waits for it, for errors.
  struct PendingConnect {
    std::string operation;
    int attempts = 0;
  };

  // An exception from `body` fails only this peer.
  template <class Body>
  void with_peer(int32_t pe, Body body) {
    try {
      body();
    } catch (const std::exception& failure) {
      const auto pending = connecting_.find(pe);
      const std::string what = pending != connecting_.end()
                                   ? pending->second.operation
                                   : fmt::format("the connection to PE {}", pe);
      outcomes_.fail(pe, fmt::format("{} failed on {}: {}", what, port_.name(), failure.what()));
    }
  }

  size_t post(std::span<const isomem_operation> operations) {
    const isomem_operation& first = operations.front();
    if (peers_[first.pe].ready) return peers_[first.pe].connection->post(operations);
    if (first.kind == ISOMEM_OPERATION_FLUSH) {
      outcomes_.complete(first.cookie);
      return 1;
    }
    if (!connecting_.contains(first.pe)) {
      connecting_[first.pe] = {plugin::describe(first.kind, first.bytes, first.pe)};
      poller_.tick_every(kConnectRetryPeriod);
      send_connect(first.pe, ConnectMessage::kRequest);
    }
    return 0;
  }

  Connection& connection_to(int32_t pe) {
    std::unique_ptr<Connection>& connection = peers_[pe].connection;
    if (!connection) {
      connection = std::make_unique<Connection>(pe, plugin::address_of<EndpointInfo>(args_, pe),
                                                port_, shared_, depth_, outcomes_);
      pe_by_qpn_[connection->qpn()] = pe;
    }
    return *connection;
  }

  void send_connect(int32_t pe, ConnectMessage::Kind kind) {
    const Connection& connection = connection_to(pe);
    const auto address = plugin::address_of<EndpointInfo>(args_, pe);
    cm_.send(pe, address,
             {address.instance, args_.job->world->rank, connection.qpn(), connection.psn(), kind});
  }

  // Connect messages may cross, repeat or be lost. Each PE still creates only one QP for the other.
  void on_connect_message(const ConnectMessage& message) {
    Connection& connection = connection_to(message.from);
    const bool is_first = !connection.is_connected();
    const bool is_request = message.kind == ConnectMessage::kRequest;
    if (is_first) connection.connect(message);
    if (is_first || is_request) send_connect(message.from, ConnectMessage::kReply);
    if (is_request) return;
    peers_[message.from].ready = true;
    connecting_.erase(message.from);
  }

  void retry_connects() {
    for (auto& [pe, pending] : connecting_) {
      if (plugin::is_stopped(*args_.job, pe)) pending.attempts = 0;
      with_peer(pe, [&, pe = pe, attempts = ++pending.attempts] {
        if (attempts * kConnectRetryPeriod < std::chrono::milliseconds(link_timeout_ * 750)) {
          return send_connect(pe, ConnectMessage::kRequest);
        }
        throw std::runtime_error(fmt::format(
            "no answer to the connection request within NVSHMEM_LINK_TIMEOUT={} s", link_timeout_));
      });
    }
    std::erase_if(connecting_,
                  [this](const auto& pending) { return outcomes_.has_failed(pending.first); });
    if (connecting_.empty()) poller_.tick_every({});
  }

  void poll() {
    const int count = ibv_poll_cq(port_.cq(), wcs_.size(), wcs_.data());
    if (count < 0) check(EIO, "ibv_poll_cq");
    polled_ = count;
  }

  void handle(const ibv_wc& wc) {
    const auto id = std::bit_cast<WrId>(wc.wr_id);
    switch (id.owner) {
      case WrId::kSend: return peers_[id.pe].connection->completed(wc);
      case WrId::kReceive:
        // A failed receive is reported by the sender, whose send fails too.
        if (wc.status == IBV_WC_SUCCESS) {
          args_.receive(args_.context, pe_by_qpn_.at(wc.qp_num), shared_.received(id.number),
                        wc.byte_len);
        }
        return shared_.post_receive(id.number);
      case WrId::kConnectSend: return cm_.sent();
      case WrId::kConnectReceive:
        if (const std::optional<ConnectMessage> message = cm_.received(wc)) {
          with_peer(message->from, [&] { on_connect_message(*message); });
        }
    }
  }

  isomem_transport_args args_;
  plugin::Outcomes outcomes_;
  plugin::Poller poller_;
  Port port_;
  SharedResources shared_{port_};
  ConnectionManager cm_{port_, *args_.job};
  uint32_t depth_ = 0;
  int link_timeout_ = plugin::link_timeout(*args_.job->services);
  std::vector<Peer> peers_;
  // Says which PE a receive completion comes from.
  std::unordered_map<uint32_t, int32_t> pe_by_qpn_;
  std::map<int32_t, PendingConnect> connecting_;
  std::array<ibv_wc, 32> wcs_{};
  size_t polled_ = 0;
};

}  // namespace
}  // namespace isomem::ibrc

const isomem_transport_plugin* isomem_transport_entry() {
  static constexpr auto kTable = isomem::plugin::TransportTable<isomem::ibrc::IbrcTransport>::make(
      "ibrc", "InfiniBand and RoCE, over reliable queue pairs", 40);
  return &kTable;
}
