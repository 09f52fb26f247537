// Probes the PEs' ports in rounds. Every PE sees the same results, and so takes the same steps.
#include "port_agreement.hpp"

#include <algorithm>
#include <exception>
#include <numeric>
#include <thread>

#include <isomem/plugin/transport/table.hpp>
#include <isomem/support/agreement.hpp>
#include <isomem/support/pe_names.hpp>

namespace isomem::ibrc {
namespace {

using namespace std::chrono_literals;

// A PE probes those at these distances above it. The first eight find the same rail of the next
// node, and the others pass over nodes whose ports are all cut off.
constexpr int32_t kDistances[] = {1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 512, 1024, 2048};
using Heard = uint16_t;  // A bit for each distance.
constexpr auto kFirstWait = 100ms;
constexpr auto kLastWait = 400ms;  // A port that is silent for so long is left.
constexpr int kMaxRounds = 32;

// What a PE has. All PEs gather it.
struct Offer {
  std::array<uint8_t, 2> ports;  // By link layer.
  LinkLayer best;
  uint8_t status;
};

// On AWS, ConnectX ports beside EFA are there to manage the host.
PortSurvey survey(const isomem_transport_args& args) {
  PortSurvey found = survey_ports(args);
  const isomem_services& services = *args.job->services;
  const bool is_users_choice = plugin::is_transport_named(services) ||
                               !support::text_setting(services, "NVSHMEM_HCA_LIST").empty() ||
                               !support::text_setting(services, "NVSHMEM_HCA_PE_MAPPING").empty();
  if (found.efa_bytes_per_second > found.bytes_per_second && !is_users_choice) {
    support::fail(ISOMEM_ERROR_NOT_SUPPORTED,
                  "this host's EFA devices are faster than its InfiniBand and RoCE ports");
  }
  return found;
}

// Returns for each PE whether it is in the largest set of PEs that probes have linked. Of equally
// large sets, that is the one with the lowest rank.
std::vector<bool> largest_linked_set(const std::vector<Heard>& heard) {
  const auto count = static_cast<int32_t>(heard.size());
  std::vector<int32_t> parents(count);
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](int32_t pe) {
    while (parents[pe] != pe) pe = parents[pe] = parents[parents[pe]];
    return pe;
  };
  for (int32_t pe = 0; pe < count; ++pe) {
    for (size_t bit = 0; bit < std::size(kDistances); ++bit) {
      if ((heard[pe] >> bit & 1) == 0) continue;
      const int32_t own = root_of(pe);
      const int32_t other = root_of((pe + count - kDistances[bit] % count) % count);
      parents[std::max(own, other)] = std::min(own, other);
    }
  }
  std::vector<int32_t> sizes(count);
  for (int32_t pe = 0; pe < count; ++pe) ++sizes[root_of(pe)];
  const auto largest = std::ranges::max_element(sizes) - sizes.begin();
  std::vector<bool> members(count);
  for (int32_t pe = 0; pe < count; ++pe) members[pe] = root_of(pe) == largest;
  return members;
}

class PortSearch {
 public:
  explicit PortSearch(RailContext& context) : context_(context), world_(*context.args.job->world) {}

  ChosenPorts run() {
    exchange_offers();
    const auto votes = std::ranges::count(offers_, LinkLayer::kEthernet, &Offer::best);
    std::array layers{LinkLayer::kInfiniBand, LinkLayer::kEthernet};
    if (2 * votes > world_.count) std::swap(layers[0], layers[1]);
    for (const LinkLayer layer : layers) {
      if (!std::ranges::all_of(offers_, [&](Offer offer) { return offer.ports[size_t(layer)]; })) {
        continue;
      }
      if (search(layer)) return result(layer);
    }
    if (cut_off_.empty()) {
      const auto lacks = [&](LinkLayer layer) {
        return names_where([&](int32_t pe) { return offers_[pe].ports[size_t(layer)] == 0; });
      };
      support::fail(ISOMEM_ERROR_NETWORK,
                    "no link layer is common to all PEs: there is no InfiniBand port for {}, and "
                    "no RoCE port for {}; check NVSHMEM_HCA_LIST and NVSHMEM_HCA_PE_MAPPING",
                    lacks(LinkLayer::kInfiniBand), lacks(LinkLayer::kEthernet));
    }
    support::fail(ISOMEM_ERROR_NETWORK,
                  "no RDMA port of {} reaches the other PEs; check the fabric with ib_write_bw, "
                  "and NVSHMEM_IB_PKEY_INDEX on InfiniBand or NVSHMEM_IB_GID_INDEX on RoCE",
                  cut_off_);
  }

 private:
  std::string names_where(auto is_named) const {
    return support::pe_names_where(world_.count, is_named);
  }

  // A failure here is kept until the next allgather has told the others of it.
  void attempt(auto step) {
    try {
      if (!failure_) step();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }

  void exchange_offers() {
    Offer mine{};
    isomem_error error;
    mine.status = support::to_status(&error, [&] { ranked_ = survey(context_.args).ports; });
    for (const PortName& port : ranked_) ++mine.ports[size_t(port.layer)];
    if (!ranked_.empty()) mine.best = ranked_.front().layer;
    offers_ = support::allgather(world_, mine);
    if (mine.status != ISOMEM_OK) throw support::Error(mine.status, error.message);

    const auto worst = std::ranges::find_if(offers_, &Offer::status);
    if (worst == offers_.end()) return;
    // PEER_FAILED yields to that PE's own cause, which says nothing if it only has no such NIC.
    support::fail(worst->status == ISOMEM_ERROR_NOT_SUPPORTED ? ISOMEM_ERROR_NETWORK
                                                              : ISOMEM_ERROR_PEER_FAILED,
                  "there is no usable InfiniBand or RoCE port for {}",
                  names_where([&](int32_t pe) { return offers_[pe].status != ISOMEM_OK; }));
  }

  // PEs outside the largest linked set try their next port. Once one of them has tried all, that
  // set is on the wrong network, and moves too.
  bool search(LinkLayer layer) {
    candidates_.clear();
    std::ranges::copy_if(ranked_, std::back_inserter(candidates_),
                         [&](const PortName& port) { return port.layer == layer; });
    const auto ports_of = [&](int32_t pe) { return offers_[pe].ports[size_t(layer)]; };
    positions_.assign(world_.count, 0);
    std::vector<uint8_t> misses(world_.count);
    rail_.reset();
    for (int round = 0, moves_of_set = 0; round < kMaxRounds; ++round) {
      const std::vector<bool> linked = probe();
      const auto outside = std::ranges::count(linked, false);
      if (outside == 0) return true;
      if (outside < fewest_cut_off_) {
        fewest_cut_off_ = outside;
        cut_off_ = names_where([&](int32_t pe) { return !linked[pe]; });
      }
      bool set_moves = false;
      int ports_of_set = 0;
      for (int32_t pe = 0; pe < world_.count; ++pe) {
        if (linked[pe]) ports_of_set = std::max<int>(ports_of_set, ports_of(pe));
        if (!linked[pe] && ++misses[pe] >= ports_of(pe)) set_moves = true;
      }
      if (set_moves && ++moves_of_set >= ports_of_set) return false;
      if (set_moves) std::ranges::fill(misses, 0);
      for (int32_t pe = 0; pe < world_.count; ++pe) {
        if (linked[pe] && !set_moves) continue;
        positions_[pe] = (positions_[pe] + 1) % ports_of(pe);
        if (pe == world_.rank) rail_.reset();
      }
    }
    return false;
  }

  // A healthy job needs one datagram from each PE to the next. Only if one is missing, do the PEs
  // send to all distances, and wait for each other so that a slow PE does not seem cut off.
  std::vector<bool> probe() {
    attempt([&] {
      if (!rail_) rail_ = std::make_unique<Rail>(context_, candidates_[positions_[world_.rank]], 0);
    });
    endpoints_ = support::allgather(world_, failure_ ? EndpointInfo{} : rail_->endpoint());
    if (failure_) std::rethrow_exception(failure_);
    const auto failed = std::ranges::find(endpoints_, 0U, &EndpointInfo::datagram_qpn);
    if (failed != endpoints_.end()) {
      support::fail(ISOMEM_ERROR_PEER_FAILED, "PE {} could not open its port",
                    failed - endpoints_.begin());
    }
    ++round_;
    send_probes(1);
    std::vector<bool> linked = largest_linked_set(support::allgather(world_, hear(1, kFirstWait)));
    if (std::ranges::find(linked, false) == linked.end()) return linked;
    send_probes(std::size(kDistances));
    support::allgather(world_, uint8_t{0});
    return largest_linked_set(support::allgather(world_, hear(std::size(kDistances), kLastWait)));
  }

  // Distances that wrap around the job would only repeat others.
  size_t useful(size_t distances) const {
    const size_t inside =
        std::ranges::lower_bound(kDistances, world_.count) - std::begin(kDistances);
    return std::clamp<size_t>(inside, 1, distances);
  }

  // Each is sent twice, as datagrams may be lost.
  void send_probes(size_t distances) {
    attempt([&] {
      for (const int32_t distance : std::span(kDistances, useful(distances))) {
        const EndpointInfo& peer = endpoints_[(world_.rank + distance) % world_.count];
        if (rail_->send_probe(peer, round_)) rail_->send_probe(peer, round_);
      }
    });
  }

  Heard hear(size_t distances, std::chrono::milliseconds wait) {
    Heard heard = 0;
    attempt([&] {
      const auto deadline = std::chrono::steady_clock::now() + wait;
      for (bool is_last = false; !is_last;) {
        is_last = std::chrono::steady_clock::now() > deadline;
        while (rail_->progress()) continue;
        for (size_t bit = 0; bit < useful(distances); ++bit) {
          const int32_t from = (world_.rank + world_.count - kDistances[bit]) % world_.count;
          if (rail_->has_probe_from(from, round_)) heard |= 1U << bit;
        }
        if (size_t(std::popcount(heard)) == useful(distances)) break;
        std::this_thread::sleep_for(200us);
      }
    });
    return heard;
  }

  ChosenPorts result(LinkLayer layer) {
    if (failure_) std::rethrow_exception(failure_);
    context_.agreed = std::move(endpoints_);
    ChosenPorts chosen{std::move(rail_), with_its_tier(candidates_, positions_[world_.rank])};
    const auto has_moved = [&](int32_t pe) {
      return positions_[pe] != 0 || offers_[pe].best != layer;
    };
    for (int32_t pe = 0; pe < world_.count && chosen.caveat.empty(); ++pe) {
      if (!has_moved(pe)) continue;
      chosen.caveat = fmt::format(
          "the best RDMA port does not reach the other PEs (repair it, or leave it out of "
          "NVSHMEM_HCA_LIST), so another is used by {}",
          names_where(has_moved));
    }
    return chosen;
  }

  RailContext& context_;
  const isomem_group& world_;
  std::exception_ptr failure_;
  std::vector<PortName> ranked_;
  std::vector<PortName> candidates_;  // Those of one link layer.
  std::vector<Offer> offers_;
  std::vector<uint8_t> positions_;  // Which of its candidates each PE is on.
  std::vector<EndpointInfo> endpoints_;
  std::unique_ptr<Rail> rail_;
  uint32_t round_ = 0;
  ptrdiff_t fewest_cut_off_ = world_.count;
  std::string cut_off_;  // Their names.
};

}  // namespace

ChosenPorts choose_ports_alone(RailContext& context) {
  const std::vector<PortName> ports = with_its_tier(survey(context.args).ports, 0);
  return {std::make_unique<Rail>(context, ports.front(), 0), ports};
}

ChosenPorts agree_on_ports(RailContext& context) { return PortSearch(context).run(); }

}  // namespace isomem::ibrc
