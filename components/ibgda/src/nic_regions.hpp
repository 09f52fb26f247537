// The symmetric memory that the NIC may move. Any other is left to the proxy.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "queue_set.hpp"

namespace isomem::ibgda {

class NicRegions {
 public:
  NicRegions(Nic& nic, std::vector<QueueSet*> sets, int32_t pes)
      : nic_(nic), sets_(std::move(sets)), pes_(pes) {}

  // Collective, from any thread. If a member cannot register it, none uses it, so that a region's
  // atomics have one route; they then all get that member's reason.
  std::optional<std::string> attach(const isomem_group& group, const isomem_region& region);
  void detach(const isomem_region& region);
  // Registers it, unless that has been done, and tells nobody.
  isomem_ibgda_place own_place(const isomem_region& region);

 private:
  struct Entry {
    uint64_t bytes;
    isomem_nic_keys keys;
    std::vector<isomem_ibgda_place> copies;
    std::vector<const isomem_ibgda_place*> uploads;  // For each set; empty until peers are known.
  };

  void publish();

  Nic& nic_;
  std::vector<QueueSet*> sets_;
  int32_t pes_;
  std::mutex mutex_;
  std::map<uint64_t, Entry> entries_;  // By address.
};

}  // namespace isomem::ibgda
