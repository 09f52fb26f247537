#include "mapping/step.hpp"

#include <algorithm>
#include <optional>

#include <isomem/support/agreement.hpp>
#include "units.hpp"

namespace isomem::heap {
namespace {

// A PE that looks for room while its neighbours commit counts their memory twice. For a step above
// this size that matters, and is worth a round in which all look first.
constexpr uint64_t kLargeStepBytes = 8 * kMiB;

struct Nothing {};

}  // namespace

Step::~Step() {
  if (!shared_with_.empty() && heap_.config.detach != nullptr) {
    const isomem_region mine = region();
    heap_.config.detach(heap_.config.observer, &mine);
  }
}

template <class MakeOffer>
std::vector<Step::Offer> Step::swap_offers(const isomem_group& group,
                                           MakeOffer&& make_offer) const {
  std::vector<Offer> offers = support::gather_or_fail(group, make_offer);
  const auto text = [&](int32_t rank) {
    return "PE " + std::to_string(group.pes[rank]) + " wants " + bytes_text(offers[rank].bytes) +
           " at offset " + std::to_string(offers[rank].offset);
  };
  for (int32_t rank = 1; rank < group.count; ++rank) {
    if (offers[rank].offset == offers[0].offset && offers[rank].bytes == offers[0].bytes) continue;
    throw support::Error(ISOMEM_ERROR_SYMMETRY,
                         "PEs grow the heap differently: " + text(0) + ", and " + text(rank));
  }
  return offers;
}

std::vector<uint64_t> Step::share(const isomem_group& group) {
  const std::vector<int32_t> ranks = mapped_ranks(group);
  const bool by_descriptor = !ranks.empty() && heap_.backing->shares_by_descriptor();

  const bool large = bytes_ > kLargeStepBytes;
  if (large) {
    swap_offers(group, [&] {
      check_room();
      return Offer{offset_, bytes_};
    });
  }

  std::optional<DescriptorExchange> exchange;
  const std::vector<Offer> offers = swap_offers(group, [&] {
    if (!large) check_room();
    commit();
    Offer offer{offset_, bytes_, address_bits(own_->address()), is_shared_with(group)};
    if (by_descriptor) offer.mailbox = exchange.emplace(*heap_.config.job).name();
    if (!ranks.empty()) offer.ticket = own_->export_ticket();
    return offer;
  });
  std::vector<uint64_t> addresses(offers.size());
  std::transform(offers.begin(), offers.end(), addresses.begin(), std::mem_fn(&Offer::address));
  if (std::all_of(offers.begin(), offers.end(), std::mem_fn(&Offer::shared_already))) {
    return addresses;
  }

  support::gather_or_fail(group, [&] {
    // A failure here closes the mailbox before the round, which frees the peers that wait on it.
    std::optional<DescriptorExchange> open = std::exchange(exchange, std::nullopt);
    if (!open) {
      for (const int32_t rank : ranks) map_peer(group.pes[rank], {}, offers[rank].ticket);
      return Nothing{};
    }
    std::vector<DescriptorExchange::Peer> peers;
    peers.reserve(ranks.size());
    for (const int32_t rank : ranks) peers.push_back({group.pes[rank], offers[rank].mailbox});
    open->run(peers, own_->export_descriptor(),
              [&](int32_t pe, const Descriptor& theirs) { map_peer(pe, theirs, {}); });
    return Nothing{};
  });
  attach(group);
  return addresses;
}

// Each PE starts after itself, so that not all ask the same peer first.
std::vector<int32_t> Step::mapped_ranks(const isomem_group& group) const {
  std::vector<int32_t> ranks;
  for (int32_t distance = 1; distance < group.count; ++distance) {
    const int32_t rank = (group.rank + distance) % group.count;
    if (heap_.domain->has(group.pes[rank])) ranks.push_back(rank);
  }
  return ranks;
}

void Step::check_room() {
  const std::lock_guard lock(mutex_);
  if (own_ == nullptr) heap_.backing->check_room(bytes_);
}

void Step::commit() {
  const std::lock_guard lock(mutex_);
  if (own_ != nullptr) return;
  const int32_t me = heap_.domain->me();
  const Placement place{heap_.space->place(me, offset_), offset_, bytes_};
  own_ = buffer_ != nullptr ? heap_.backing->adopt(place, buffer_) : heap_.backing->commit(place);
  heap_.space->note_mapping(me, offset_, own_->address());
}

bool Step::is_shared_with(const isomem_group& group) {
  const std::lock_guard lock(mutex_);
  return std::all_of(group.pes, group.pes + group.count,
                     [&](int32_t pe) { return shared_with_.contains(pe); });
}

void Step::map_peer(int32_t pe, const Descriptor& descriptor, const Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Mapping>& mapping = peers_[pe];
  if (mapping != nullptr) return;
  mapping = heap_.backing->map_peer({heap_.space->place(pe, offset_), offset_, bytes_}, descriptor,
                                    ticket);
  heap_.space->note_mapping(pe, offset_, mapping->address());
}

void Step::attach(const isomem_group& group) {
  if (heap_.config.attach != nullptr) {
    const isomem_region mine = region();
    support::check(heap_.config.attach, heap_.config.observer, &group, &mine);
  }
  const std::lock_guard lock(mutex_);
  own_->keep_for_peers();
  shared_with_.insert(group.pes, group.pes + group.count);
}

isomem_region Step::region() const {
  return {offset_, bytes_, own_->address(), heap_.config.memory};
}

}  // namespace isomem::heap
