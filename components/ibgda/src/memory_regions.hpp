// The symmetric memory that is registered with the NICs. Requests on any other go to the proxy.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "qp_set.hpp"

namespace isomem::ibgda {

class MemoryRegions {
 public:
  MemoryRegions(Nics& nics, std::vector<QpSet*> sets, int32_t pes)
      : nics_(nics), sets_(std::move(sets)), pes_(pes) {}

  // Collective, from any thread: registers the region and exchanges rkeys. If one member cannot
  // register it, no member uses it, so that all atomics on it take the same route. All members then
  // get that member's reason. `addresses` has each member's address of the region.
  std::optional<std::string> attach(const isomem_group& group, const isomem_region& region,
                                    const uint64_t* addresses);
  void detach(const isomem_region& region);

 private:
  struct Entry {
    uint64_t bytes;
    std::vector<isomem_nic_keys> keys;  // By NIC.
    std::vector<isomem_ibgda_remote> remotes;
    // Each QpSet's copy of `remotes`. It is empty until the first exchange has succeeded.
    std::vector<const isomem_ibgda_remote*> uploads;
  };

  isomem_ibgda_remote register_locally(const isomem_region& region);
  std::vector<isomem_ibgda_remote> exchange(const isomem_group& group,
                                            const isomem_ibgda_remote& own,
                                            const uint64_t* addresses) const;
  void publish();

  Nics& nics_;
  std::vector<QpSet*> sets_;
  int32_t pes_;
  std::mutex mutex_;
  std::map<uint64_t, Entry> entries_;  // By address.
};

}  // namespace isomem::ibgda
