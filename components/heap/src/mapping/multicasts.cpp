#include "mapping/multicasts.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <isomem/support/services.hpp>
#include <optional>

#include <isomem/support/agreement.hpp>

namespace isomem::heap {
namespace {

struct MulticastOffer {
  uint64_t id;
  Mailbox::Name mailbox;
  Ticket ticket;
};

// Hands the first member's descriptor to the others. An exchange is a swap, so they give a token.
void pass_from_first(DescriptorExchange& exchange, const isomem_group& group,
                     const std::vector<MulticastOffer>& offers, const MulticastObject* created,
                     const DescriptorExchange::Receiver& receive) {
  if (created == nullptr) {
    const Descriptor token(eventfd(0, EFD_CLOEXEC));
    if (!token.is_open()) throw support::system_error("eventfd");
    return exchange.run({{group.pes[0], offers[0].mailbox}}, token, receive);
  }
  std::vector<DescriptorExchange::Peer> peers;
  for (int32_t rank = 1; rank < group.count; ++rank) {
    peers.push_back({group.pes[rank], offers[rank].mailbox});
  }
  exchange.run(peers, created->export_descriptor(), [](int32_t, const Descriptor&) {});
}

}  // namespace

char* Multicasts::open(const isomem_group& group) {
  if (heap_.config.multicast == 0) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "the heap was not made for multicast");
  }
  std::vector<int32_t> pes(group.pes, group.pes + group.count);
  std::ranges::sort(pes);
  if (char* address = reuse(group, pes)) return address;

  Entry entry = share_new_object(group, std::move(pes));
  char* address = nullptr;
  try {
    support::gather_or_fail(group, [&] {
      entry.object->map();
      const std::lock_guard lock(mutex_);
      // Here, so that it unbinds under the lock if it is not kept.
      Entry bound = std::move(entry);
      for (const auto& [offset, region] : regions_) bound.object->bind(region);
      address = entries_.emplace_back(std::move(bound)).object->address();
      return true;
    });
  } catch (...) {
    close(address);
    throw;
  }
  return address;
}

// Other threads may be opening and closing too, so the members compare what they have found.
char* Multicasts::reuse(const isomem_group& group, const std::vector<int32_t>& pes) {
  char* address = nullptr;
  uint64_t id = 0;
  {
    const std::lock_guard lock(mutex_);
    if (const auto entry = std::ranges::find(entries_, pes, &Entry::pes); entry != entries_.end()) {
      ++entry->users;
      address = entry->object->address();
      id = entry->id;
    }
  }
  if (std::ranges::count(support::allgather(group, id), id) == group.count) return address;
  close(address);
  return nullptr;
}

// The driver blocks a map or a bind until all have joined, so a failure must be known before then.
Multicasts::Entry Multicasts::share_new_object(const isomem_group& group,
                                               std::vector<int32_t> pes) {
  const MulticastShape shape{group.count, span_};
  std::unique_ptr<MulticastObject> object;
  std::optional<DescriptorExchange> exchange;
  const std::vector<MulticastOffer> offers = support::gather_or_fail(group, [&] {
    MulticastOffer offer{static_cast<uint64_t>(heap_.domain->me()) << 32 | ++objects_made_};
    if (heap_.backing->shares_by_descriptor()) {
      offer.mailbox = exchange.emplace(*heap_.config.job).name();
    }
    if (group.rank == 0) {
      object = create_multicast(heap_.config, shape);
      offer.ticket = object->export_ticket();
    }
    return offer;
  });
  support::gather_or_fail(group, [&] {
    const auto receive = [&](int32_t, const Descriptor& theirs) {
      object = import_multicast(heap_.config, shape, theirs, offers[0].ticket);
    };
    // A failure closes the mailbox before the round, which frees the peers that wait on it.
    if (std::optional<DescriptorExchange> open = std::exchange(exchange, std::nullopt)) {
      pass_from_first(*open, group, offers, object.get(), receive);
    } else if (group.rank != 0) {
      receive(group.pes[0], {});
    }
    object->join();
    return true;
  });
  return {std::move(pes), offers[0].id, std::move(object)};
}

void Multicasts::close(const void* address) {
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find_if(
      entries_, [&](const Entry& known) { return known.object->address() == address; });
  if (entry != entries_.end() && --entry->users == 0) entries_.erase(entry);
}

void Multicasts::add(const isomem_group& world, const isomem_region& region, bool topmost) {
  if (region.offset >= limit_) return;
  try {
    support::gather_or_fail(world, [&] {
      const std::lock_guard lock(mutex_);
      regions_.emplace(region.offset, region);
      for (const Entry& entry : entries_) entry.object->bind(region);
      return true;
    });
  } catch (const support::Error& failure) {
    remove(region.offset, region.bytes);
    if (!topmost || failure.status() == ISOMEM_ERROR_PEER_FAILED) throw;
    std::atomic_ref(limit_).store(region.offset, std::memory_order_release);
    if (world.rank != 0) return;
    support::log(*heap_.config.job->services, ISOMEM_LOG_WARN, "heap",
                 "multicast is off for the heap from offset " + std::to_string(region.offset) +
                     ": " + failure.what() + " (NVSHMEM_DISABLE_NVLS=1 does not try)");
  }
}

void Multicasts::remove(uint64_t offset, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto end = regions_.lower_bound(offset + bytes);
  for (auto region = regions_.lower_bound(offset); region != end; region = regions_.erase(region)) {
    for (const Entry& entry : entries_) entry.object->unbind(region->first);
  }
}

}  // namespace isomem::heap
