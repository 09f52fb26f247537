// The transport over verbs: reliably connected (RC) queue pairs (QPs) to each peer in use.
#include <algorithm>
#include <utility>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/plugin/transport/table.hpp>
#include "connection.hpp"
#include "port_agreement.hpp"

namespace isomem::ibrc {
namespace {

using namespace std::chrono_literals;

class IbrcTransport {
 public:
  using Registration = ibrc::Registration;

  explicit IbrcTransport(const isomem_transport_args& args,
                         plugin::Opening opening = plugin::Opening::kAlone)
      : context_{args} {
    ChosenPorts chosen = opening == plugin::Opening::kAlone ? choose_ports_alone(context_)
                                                            : agree_on_ports(context_);
    caveat_ = chosen.caveat;
    add_rail(std::move(chosen.first));
    connections_.resize(args.job->world->count);
    if (!support::flag_setting(*args.job->services, "NVSHMEM_ENABLE_MULTI_PORT")) return;
    for (const PortName& name : std::span(chosen.ports).subspan(1)) {
      optionally(name.text(),
                 [&] { add_rail(std::make_unique<Rail>(context_, name, rails_.size())); });
    }
  }

  isomem_transport_capabilities capabilities() const {
    isomem_transport_capabilities stated{
        .flags =
            uint64_t(ISOMEM_TRANSPORT_RMA | ISOMEM_TRANSPORT_FENCES | ISOMEM_TRANSPORT_OFFLOAD |
                     ISOMEM_TRANSPORT_DEVICE_MEMORY | ISOMEM_TRANSPORT_DMABUF) |
            (rails_[0]->port().has_atomics() ? ISOMEM_TRANSPORT_ATOMICS : 0),
        .max_transfer_bytes = 1 << 30,
        .max_message_bytes = sizeof(MessageBuffer)};
    for (const auto& rail : rails_) {
      stated.max_transfer_bytes =
          std::min<uint64_t>(stated.max_transfer_bytes, rail->port().max_transfer_bytes());
      stated.link_bytes_per_second += rail->name().bytes_per_second;
    }
    caveat_.copy(stated.caveat, sizeof stated.caveat - 1);
    return stated;
  }
  std::string device() const {
    std::string names;
    for (const auto& rail : rails_) names += (names.empty() ? "" : ", ") + rail->port().name();
    return names;
  }
  // What the agreement on ports has gathered is not gathered again.
  EndpointInfo address() const {
    return context_.agreed.empty() ? context_.own[0] : EndpointInfo{};
  }
  plugin::Outcomes& outcomes() { return context_.outcomes; }

  std::unique_ptr<Registration> register_memory(const isomem_memory_range& range,
                                                isomem_remote_key& key) {
    auto made = std::make_unique<Registration>(Registration{.memory = range.memory});
    RemoteKey remote{.memory = uint8_t(range.memory),
                     .takes_atomics = rails_[0]->port().has_atomics()};
    const auto add = [&](size_t rail) {
      made->regions[rail] = rails_[rail]->port().register_memory(range);
      remote.rkeys[rail] = made->regions[rail]->rkey;
      remote.ports |= 1U << rail;
    };
    add(0);
    for (size_t rail = 1; rail < rails_.size() && range.bytes >= 2 * kMinStripeBytes; ++rail) {
      optionally(rails_[rail]->name().text(), [&] { add(rail); });
    }
    plugin::write_key(key, remote);
    return made;
  }
  void unregister_memory(Registration&) {}

  size_t submit(std::span<const isomem_operation> operations) {
    size_t accepted = 0;
    while (accepted < operations.size()) {
      const int32_t pe = operations[accepted].pe;
      size_t taken = 0;
      try {
        if (!outcomes().has_failed(pe)) taken = post(operations.subspan(accepted));
      } catch (const std::exception& failure) {
        outcomes().fail(pe, fmt::format("the connection to PE {} failed on {}: {}", pe, device(),
                                        failure.what()));
      }
      if (outcomes().has_failed(pe)) taken = 1;
      if (taken == 0) break;
      accepted += taken;
    }
    return accepted;
  }

  bool progress() {
    bool is_busy = false;
    for (const auto& rail : rails_) is_busy |= rail->progress();
    return is_busy;
  }

  int prepare_to_sleep() {
    if (!std::ranges::all_of(rails_, &Rail::prepare_to_sleep)) return -1;
    const Connector::Time due =
        (*std::ranges::min_element(rails_, {}, &Rail::next_due))->next_due();
    poller_.tick_every({});  // This also clears a tick that has come.
    if (due != Connector::Time::max()) {
      const auto left = due - std::chrono::steady_clock::now();
      poller_.tick_every(std::max(std::chrono::ceil<std::chrono::milliseconds>(left), 1ms));
    }
    return poller_.descriptor();
  }

 private:
  void add_rail(std::unique_ptr<Rail> rail) {
    poller_.add(rail->port().comp_channel()->fd, rails_.size());
    context_.own[rails_.size()] = rail->endpoint();
    rails_.push_back(std::move(rail));
  }

  // The first rail can do the work of any other.
  void optionally(const std::string& port, auto step) {
    try {
      step();
    } catch (const support::Error& failure) {
      support::log(*context_.args.job->services, ISOMEM_LOG_INFO, "transport",
                   fmt::format("going on without {}: {}", port, failure.what()));
    }
  }

  size_t post(std::span<const isomem_operation> operations) {
    const isomem_operation& first = operations.front();
    std::unique_ptr<Connection>& connection = connections_[first.pe];
    if (!connection) {
      if (first.kind == ISOMEM_OPERATION_FLUSH) {
        outcomes().complete(first.cookie);
        return 1;
      }
      RcQueue* queue = rails_[0]->ready_queue(first.pe, first);
      if (queue == nullptr) return 0;
      connection = std::make_unique<Connection>(first.pe, *queue, rails_, history_, outcomes());
    }
    return connection->post(operations);
  }

  RailContext context_;
  Rails rails_;
  plugin::Poller poller_;
  SignalHistory history_;
  std::vector<std::unique_ptr<Connection>> connections_;  // By PE.
  std::string caveat_;
};

}  // namespace
}  // namespace isomem::ibrc

const isomem_transport_plugin* isomem_transport_entry() {
  static constexpr auto kTable = isomem::plugin::TransportTable<isomem::ibrc::IbrcTransport>::make(
      "ibrc", "InfiniBand and RoCE, over reliable queue pairs", 40);
  return &kTable;
}
