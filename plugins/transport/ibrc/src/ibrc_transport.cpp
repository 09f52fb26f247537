// The transport over verbs, with one reliable queue pair for each peer that is used.
#include <unordered_map>
#include <utility>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/plugin/transport/table.hpp>
#include "connection.hpp"

namespace isomem::ibrc {
namespace {

constexpr std::chrono::milliseconds kOfferPeriod{100};

class IbrcTransport {
 public:
  using Registration = ibrc::Registration;

  explicit IbrcTransport(const isomem_transport_args& args)
      : args_(args), port_(args), peers_(args.job->world->count) {
    const int depth =
        std::stoi(support::text_setting(*args.job->services, "NVSHMEM_QP_DEPTH", "1024"));
    // A quarter of the completion queue at most, so that a silent peer cannot take it all.
    const int most = std::min(port_.device().max_qp_wr, buffers_.requests_left() / 4);
    tuning_ = {uint32_t(std::max(std::min(depth, most), 2)),
               plugin::link_timeout(*args.job->services)};
    // Shows now, while another transport can still be chosen, that the NIC makes such queue pairs.
    const Connection trial(0, address(), port_, buffers_, tuning_, outcomes_);
    poller_.add(port_.events()->fd, 0);
  }

  isomem_transport_capabilities capabilities() const {
    const bool atomics = port_.device().atomic_cap != IBV_ATOMIC_NONE;
    return {.flags = uint64_t(ISOMEM_TRANSPORT_RMA | ISOMEM_TRANSPORT_ORDERED |
                              ISOMEM_TRANSPORT_OFFLOAD | ISOMEM_TRANSPORT_DEVICE_MEMORY |
                              ISOMEM_TRANSPORT_DMABUF) |
                     (atomics ? ISOMEM_TRANSPORT_ATOMICS : 0),
            .max_transfer_bytes = std::min(port_.max_transfer_bytes(), 1U << 30),
            .max_message_bytes = sizeof(Slot)};
  }
  std::string device() const { return port_.name(); }
  Address address() const {
    return {port_.route(), offers_.queue_number(), offers_.instance(),
            reinterpret_cast<uint64_t>(buffers_.flush_target().addr), buffers_.flush_target().rkey};
  }
  plugin::Outcomes& outcomes() { return outcomes_; }

  std::unique_ptr<Registration> register_memory(const isomem_memory_range& range,
                                                isomem_remote_key& key) {
    auto made =
        std::make_unique<Registration>(Registration{port_.register_memory(range), range.memory});
    plugin::write_key(key, RemoteKey{made->region->rkey, range.memory});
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
    const std::span completions(completions_.data(), std::exchange(polled_, 0));
    for (const ibv_wc& completion : completions) handle(completion);
    if (poller_.take_tick_cheaply()) repeat_offers();
    return !completions.empty();
  }

  // What completed before the queue was armed raises no event, so it looks once more.
  int prepare_to_sleep() {
    ibv_cq* queue = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(port_.events(), &queue, &context) == 0) ibv_ack_cq_events(queue, 1);
    check(ibv_req_notify_cq(port_.completions(), 0), "ibv_req_notify_cq");
    if (polled_ == 0) poll();
    return polled_ == 0 ? poller_.descriptor_for_sleep() : -1;
  }

 private:
  struct Peer {
    std::unique_ptr<Connection> connection;
    bool ready = false;  // Its queue pair is tied to ours.
  };

  // A peer that has not answered yet, and the operation that waits for it.
  struct Call {
    std::string operation;
    int offers = 0;
  };

  // What goes wrong in `body` is this peer's failure alone.
  template <class Body>
  void with_peer(int32_t pe, Body body) {
    try {
      body();
    } catch (const std::exception& failure) {
      const auto call = calls_.find(pe);
      const std::string what = call != calls_.end() ? call->second.operation
                                                    : "the connection to PE " + std::to_string(pe);
      outcomes_.fail(pe, what + " failed on " + port_.name() + ": " + failure.what());
    }
  }

  size_t post(std::span<const isomem_operation> operations) {
    const isomem_operation& first = operations.front();
    if (peers_[first.pe].ready) return peers_[first.pe].connection->post(operations);
    if (first.kind == ISOMEM_OPERATION_FLUSH) {
      outcomes_.complete(first.cookie);
      return 1;
    }
    if (!calls_.contains(first.pe)) {
      calls_[first.pe] = {plugin::describe(first.kind, first.bytes, first.pe)};
      poller_.tick_every(kOfferPeriod);
      offer(first.pe, false);
    }
    return 0;
  }

  Connection& connection_to(int32_t pe) {
    std::unique_ptr<Connection>& connection = peers_[pe].connection;
    if (!connection) {
      connection = std::make_unique<Connection>(pe, plugin::address_of<Address>(args_, pe), port_,
                                                buffers_, tuning_, outcomes_);
      senders_[connection->queue_number()] = pe;
    }
    return *connection;
  }

  void offer(int32_t pe, bool is_answer) {
    const Connection& connection = connection_to(pe);
    const auto address = plugin::address_of<Address>(args_, pe);
    offers_.send(pe, address,
                 {address.instance, args_.job->world->rank, connection.queue_number(),
                  connection.first_packet(), is_answer});
  }

  // Offers may cross, repeat or get lost: each PE has one queue pair for the other all the same.
  void heard(const Offer& heard) {
    Connection& connection = connection_to(heard.from);
    const bool is_news = !connection.joined();
    if (is_news) connection.join(heard);
    if (is_news || heard.is_answer == 0) offer(heard.from, true);
    if (heard.is_answer == 0) return;
    peers_[heard.from].ready = true;
    calls_.erase(heard.from);
  }

  void repeat_offers() {
    for (auto& [pe, call] : calls_) {
      if (plugin::is_stopped(*args_.job, pe)) call.offers = 0;
      with_peer(pe, [&, pe = pe, offers = ++call.offers] {
        if (offers * kOfferPeriod < std::chrono::milliseconds(tuning_.link_timeout * 750)) {
          return offer(pe, false);
        }
        throw std::runtime_error(
            "no answer to our offer of a connection within NVSHMEM_LINK_TIMEOUT=" +
            std::to_string(tuning_.link_timeout) + " s");
      });
    }
    std::erase_if(calls_, [this](const auto& call) { return outcomes_.has_failed(call.first); });
    if (calls_.empty()) poller_.tick_every({});
  }

  void poll() {
    const int count = ibv_poll_cq(port_.completions(), completions_.size(), completions_.data());
    if (count < 0) check(EIO, "ibv_poll_cq");
    polled_ = count;
  }

  void handle(const ibv_wc& completion) {
    const auto id = std::bit_cast<WorkId>(completion.wr_id);
    switch (id.owner) {
      case WorkId::kRequest: return peers_[id.pe].connection->completed(completion);
      case WorkId::kReceive:
        // A receive that failed is its sender's to report.
        if (completion.status == IBV_WC_SUCCESS) {
          args_.receive(args_.context, senders_.at(completion.qp_num), buffers_.received(id.number),
                        completion.byte_len);
        }
        return buffers_.post_receive(id.number);
      case WorkId::kOfferSent: return offers_.sent();
      case WorkId::kOfferReceived:
        if (const std::optional<Offer> offer = offers_.received(completion)) {
          with_peer(offer->from, [&] { heard(*offer); });
        }
    }
  }

  isomem_transport_args args_;
  plugin::Outcomes outcomes_;
  plugin::Poller poller_;
  Port port_;
  Buffers buffers_{port_};
  Offers offers_{port_, *args_.job};
  Tuning tuning_{};
  std::vector<Peer> peers_;
  std::unordered_map<uint32_t, int32_t> senders_;  // By the number of our queue pair.
  std::map<int32_t, Call> calls_;
  std::array<ibv_wc, 32> completions_{};
  size_t polled_ = 0;
};

}  // namespace
}  // namespace isomem::ibrc

const isomem_transport_plugin* isomem_transport_entry() {
  static constexpr auto kTable = isomem::plugin::TransportTable<isomem::ibrc::IbrcTransport>::make(
      "ibrc", "InfiniBand and RoCE, over reliable queue pairs", 40);
  return &kTable;
}
