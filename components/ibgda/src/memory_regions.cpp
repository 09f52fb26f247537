// Registers symmetric memory, exchanges its rkeys, and publishes the region tables.
#include "memory_regions.hpp"

#include <isomem/support/agreement.hpp>

namespace isomem::ibgda {

isomem_ibgda_remote MemoryRegions::register_locally(const isomem_region& region) {
  const auto address = reinterpret_cast<uint64_t>(region.address);
  const std::lock_guard lock(mutex_);
  if (!entries_.contains(address)) {
    entries_[address] = {region.bytes, nic_.register_memory(region, Nic::Access::kRemote),
                         std::vector<isomem_ibgda_remote>(pes_)};
  }
  return {address, entries_[address].keys.rkey};
}

// The lock is not held across an allgather, because other threads may be attaching for other teams.
std::optional<std::string> MemoryRegions::attach(const isomem_group& group,
                                                 const isomem_region& region) {
  isomem_ibgda_remote own{};
  isomem_error refusal{};
  support::to_status(&refusal, [&] { own = register_locally(region); });
  const std::vector<isomem_ibgda_remote> remotes = support::allgather(group, own);
  for (int32_t rank = 0; rank < group.count; ++rank) {
    if (remotes[rank].address != 0) continue;
    return fmt::format("on PE {}: {}", group.pes[rank],
                       support::allgather(group, refusal)[rank].message);
  }

  support::all_or_none(group, [&] {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_.at(own.address);
    bool has_changed = false;
    for (int32_t rank = 0; rank < group.count; ++rank) {
      isomem_ibgda_remote& known = entry.remotes[group.pes[rank]];
      has_changed |= known.address != remotes[rank].address || known.rkey != remotes[rank].rkey;
      known = remotes[rank];
    }
    if (!has_changed) return;
    std::vector<const isomem_ibgda_remote*> uploads;
    uploads.reserve(sets_.size());
    for (QpSet* set : sets_) uploads.push_back(set->memory().upload(entry.remotes.data(), pes_));
    entry.uploads = std::move(uploads);
    publish();
  });
  return std::nullopt;
}

void MemoryRegions::detach(const isomem_region& region) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.extract(reinterpret_cast<uint64_t>(region.address));
  if (entry.empty()) return;
  nic_.unregister_memory(entry.mapped().keys.lkey);
  publish();
}

void MemoryRegions::publish() {
  for (size_t set = 0; set < sets_.size(); ++set) {
    std::vector<isomem_ibgda_region> regions;
    for (const auto& [start, entry] : entries_) {
      if (entry.uploads.empty()) continue;
      regions.push_back({start, start + entry.bytes, entry.uploads[set], entry.keys.lkey});
    }
    sets_[set]->publish_regions(regions);
  }
}

}  // namespace isomem::ibgda
