#include "nic_regions.hpp"

#include <isomem/support/agreement.hpp>

namespace isomem::ibgda {

isomem_ibgda_place NicRegions::own_place(const isomem_region& region) {
  const auto address = reinterpret_cast<uint64_t>(region.address);
  const std::lock_guard lock(mutex_);
  if (!entries_.contains(address)) {
    entries_[address] = {region.bytes, nic_.register_memory(region, true),
                         std::vector<isomem_ibgda_place>(pes_)};
  }
  return {address, entries_[address].keys.remote};
}

// The lock is not held across a gather, during which other threads may attach for other groups.
std::optional<std::string> NicRegions::attach(const isomem_group& group,
                                              const isomem_region& region) {
  isomem_ibgda_place own{};
  isomem_error refusal{};
  support::to_status(&refusal, [&] { own = own_place(region); });
  const std::vector<isomem_ibgda_place> places = support::allgather(group, own);
  for (int32_t rank = 0; rank < group.count; ++rank) {
    if (places[rank].address != 0) continue;
    return "on PE " + std::to_string(group.pes[rank]) + ": " +
           support::allgather(group, refusal)[rank].message;
  }

  support::all_or_none(group, [&] {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_.at(own.address);
    bool has_news = false;
    for (int32_t rank = 0; rank < group.count; ++rank) {
      isomem_ibgda_place& known = entry.copies[group.pes[rank]];
      has_news |= known.address != places[rank].address || known.key != places[rank].key;
      known = places[rank];
    }
    if (!has_news) return;
    std::vector<const isomem_ibgda_place*> uploads;
    uploads.reserve(sets_.size());
    for (QueueSet* set : sets_) uploads.push_back(set->upload(entry.copies.data(), pes_));
    entry.uploads = std::move(uploads);
    publish();
  });
  return std::nullopt;
}

void NicRegions::detach(const isomem_region& region) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.extract(reinterpret_cast<uint64_t>(region.address));
  if (entry.empty()) return;
  nic_.unregister_memory(entry.mapped().keys.local);
  publish();
}

void NicRegions::publish() {
  for (size_t set = 0; set < sets_.size(); ++set) {
    std::vector<isomem_ibgda_region> regions;
    for (const auto& [start, entry] : entries_) {
      if (entry.uploads.empty()) continue;
      regions.push_back({start, start + entry.bytes, entry.uploads[set], entry.keys.local});
    }
    sets_[set]->publish(regions);
  }
}

}  // namespace isomem::ibgda
