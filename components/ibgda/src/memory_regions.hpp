// The symmetric memory that is registered with the NIC. Requests on any other go to the proxy.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "qp_set.hpp"

namespace isomem::ibgda {

class MemoryRegions {
 public:
  MemoryRegions(Nic& nic, std::vector<QpSet*> sets, int32_t pes)
      : nic_(nic), sets_(std::move(sets)), pes_(pes) {}

  // Collective, from any thread: registers the region and exchanges rkeys. If one member cannot
  // register it, no member uses it, so that all atomics on it take the same route. All members then
  // get that member's reason.
  std::optional<std::string> attach(const isomem_group& group, const isomem_region& region);
  void detach(const isomem_region& region);
  // Only the first half of attach: registers the region, unless it is registered already.
  isomem_ibgda_remote register_locally(const isomem_region& region);

 private:
  struct Entry {
    uint64_t bytes;
    isomem_nic_keys keys;
    std::vector<isomem_ibgda_remote> remotes;
    // Each QpSet's copy of `remotes`. It is empty until the first exchange has succeeded.
    std::vector<const isomem_ibgda_remote*> uploads;
  };

  void publish();

  Nic& nic_;
  std::vector<QpSet*> sets_;
  int32_t pes_;
  std::mutex mutex_;
  std::map<uint64_t, Entry> entries_;  // By address.
};

}  // namespace isomem::ibgda
