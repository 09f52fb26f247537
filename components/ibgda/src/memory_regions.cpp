// Registers symmetric memory, exchanges its rkeys, and publishes the region tables.
#include "memory_regions.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

namespace isomem::ibgda {

isomem_ibgda_remote MemoryRegions::register_locally(const isomem_region& region) {
  const auto address = reinterpret_cast<uint64_t>(region.address);
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[address];
  entry.bytes = region.bytes;
  entry.remotes.resize(pes_);
  isomem_ibgda_remote own{address};
  for (uint32_t nic = 0; nic < nics_.count(); ++nic) {
    if (nic == entry.keys.size()) {
      entry.keys.push_back(nics_[nic].register_memory(region, Nic::Access::kRemote));
    }
    own.rkeys[nic] = entry.keys[nic].rkey;
  }
  return own;
}

// A member sends a byte that says whether it has registered the region, and the rkeys of the NICs
// in use. The result has an address of zero for one that has not.
std::vector<isomem_ibgda_remote> MemoryRegions::exchange(const isomem_group& group,
                                                         const isomem_ibgda_remote& own,
                                                         const uint64_t* addresses) const {
  const size_t bytes = 1 + nics_.count() * sizeof own.rkeys[0];
  std::vector<char> mine(bytes, own.address != 0 ? 1 : 0);
  std::memcpy(&mine[1], own.rkeys, bytes - 1);
  std::vector<char> all(bytes * group.count);
  support::check(group.allgather, group.context, mine.data(), all.data(), bytes);
  std::vector<isomem_ibgda_remote> remotes(group.count);
  for (size_t rank = 0; rank < remotes.size(); ++rank) {
    if (all[rank * bytes] == 0) continue;
    remotes[rank].address = addresses[rank];
    std::memcpy(remotes[rank].rkeys, &all[rank * bytes + 1], bytes - 1);
  }
  return remotes;
}

// The lock is not held across an allgather, because other threads may be attaching for other teams.
std::optional<std::string> MemoryRegions::attach(const isomem_group& group,
                                                 const isomem_region& region,
                                                 const uint64_t* addresses) {
  isomem_ibgda_remote own{};
  isomem_error refusal{};
  support::to_status(&refusal, [&] { own = register_locally(region); });
  const std::vector<isomem_ibgda_remote> remotes = exchange(group, own, addresses);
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
      has_changed |= std::memcmp(&known, &remotes[rank], sizeof known) != 0;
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
  for (uint32_t nic = 0; const isomem_nic_keys& keys : entry.mapped().keys) {
    nics_[nic++].unregister_memory(keys.lkey);
  }
  publish();
}

void MemoryRegions::publish() {
  for (size_t set = 0; set < sets_.size(); ++set) {
    std::vector<isomem_ibgda_region> regions;
    for (const auto& [start, entry] : entries_) {
      if (entry.uploads.empty()) continue;
      regions.push_back({start, start + entry.bytes, entry.uploads[set]});
      std::ranges::transform(entry.keys, regions.back().lkeys, &isomem_nic_keys::lkey);
    }
    sets_[set]->publish_regions(regions);
  }
}

}  // namespace isomem::ibgda
