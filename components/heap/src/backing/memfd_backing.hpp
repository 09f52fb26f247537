// System memory in one anonymous file a PE. It is on no file system, so the size of /dev/shm does
// not matter, and it goes with the last process that maps it.
#pragma once

#include <mutex>

#include "backing/backing.hpp"

namespace isomem::heap {

class MemfdBacking : public Backing {
 public:
  MemfdBacking();

  const char* name() const override { return "memfd"; }
  std::unique_ptr<Mapping> reserve(char* hint, uint64_t bytes) override;

  MemoryLimits::Ids limit_ids() const override { return limits_.ids(); }
  void share_limits(const std::vector<MemoryLimits::Ids>& job) override { limits_.share(job); }
  void check_room(uint64_t bytes) const override { limits_.check_room(bytes); }

  std::unique_ptr<OwnMemory> commit(const Placement& place) override;
  std::unique_ptr<Mapping> map_peer(const Placement& place, const Descriptor& descriptor,
                                    const Ticket& ticket) override;

 private:
  void lengthen_file(uint64_t bytes);

  MemoryLimits limits_;
  Descriptor file_;  // An offset in it is an offset in the heap.
  std::mutex length_mutex_;
  uint64_t length_ = 0;
};

}  // namespace isomem::heap
