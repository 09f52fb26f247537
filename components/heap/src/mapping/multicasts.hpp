// A heap's multicast objects. Each is as large as the heap can become, so a set of PEs needs one
// of the switch's few groups however often the heap grows, and binding a new step is local.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "mapping/step.hpp"

namespace isomem::heap {

// Every region below the limit is bound to every object, whichever of the two came first.
class Multicasts {
 public:
  Multicasts(const HeapParts& heap, uint64_t span)
      : heap_(heap), span_(span), limit_(heap.config.multicast != 0 ? span : 0) {}

  const uint64_t* limit() const { return &limit_; }

  // See isomem_heap_open_multicast. Groups of the same PEs share an object.
  char* open(const isomem_group& group);
  void close(const void* address);

  // Collective. If any PE cannot bind its region, all lower the limit to it. They throw instead
  // if the region is not `topmost`, as kernels may be using multicast above it.
  void add(const isomem_group& world, const isomem_region& region, bool topmost);
  // Before the memory is unmapped.
  void remove(uint64_t offset, uint64_t bytes);

 private:
  struct Entry {
    std::vector<int32_t> pes;  // Sorted.
    uint64_t id;               // Equal on them, and unique in the job.
    std::unique_ptr<MulticastObject> object;
    int users = 1;
  };

  char* reuse(const isomem_group& group, const std::vector<int32_t>& pes);
  Entry share_new_object(const isomem_group& group, std::vector<int32_t> pes);

  const HeapParts& heap_;
  const uint64_t span_;
  uint64_t limit_;  // Written by the thread that grows the heap; anyone reads it.
  std::atomic<uint32_t> objects_made_ = 0;

  std::mutex mutex_;  // For what follows. Never held while waiting for a peer.
  std::list<Entry> entries_;
  std::map<uint64_t, isomem_region> regions_;
};

}  // namespace isomem::heap
