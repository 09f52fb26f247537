// Where a heap's memory comes from, and how a peer gets at it.
#pragma once

#include <isomem/abi/heap.h>

#include <array>
#include <isomem/support/descriptor.hpp>
#include <isomem/support/error.hpp>
#include <memory>
#include <vector>

#include "backing/memory_limits.hpp"

namespace isomem::heap {

using support::Descriptor;

// Addresses or memory that this process holds until the object goes.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  virtual ~Mapping() = default;

  virtual char* address() const = 0;
};

// Names memory to a peer, for a backing that passes no descriptors.
using Ticket = std::array<char, 64>;

// This PE's memory.
class OwnMemory : public Mapping {
 public:
  virtual Descriptor export_descriptor() const { return {}; }
  virtual Ticket export_ticket() const { return {}; }
  // Peers may use it from now on, so its contents must last for as long as any of them maps it.
  virtual void keep_for_peers() {}
};

// One PE's hold on a multicast object. All members join before any maps or binds.
class MulticastObject : public OwnMemory {
 public:
  virtual void join() = 0;
  virtual void map() = 0;
  // Makes this PE's memory its share of the same offsets of the object.
  virtual void bind(const isomem_region& region) = 0;
  // Nothing happens if no bound region begins there.
  virtual void unbind(uint64_t offset) = 0;
};

struct MulticastShape {
  int32_t members;
  uint64_t bytes;
};

struct Placement {
  char* address;    // Within a reservation, or null if the backing makes none.
  uint64_t offset;  // In the owner's heap.
  uint64_t bytes;
};

// Its functions may be called from several threads at once, for different offsets.
class Backing {
 public:
  virtual ~Backing() = default;

  virtual const char* name() const = 0;

  // True if memory goes where it is told to, and false if the driver picks the addresses.
  virtual bool maps_in_place() const { return true; }
  // If not, by ticket.
  virtual bool shares_by_descriptor() const { return maps_in_place(); }
  // Whether one block may lie across two commits.
  virtual bool steps_join() const { return true; }

  // Addresses with no memory, at `hint` if that range is free. Null if there is no room at all.
  virtual std::unique_ptr<Mapping> reserve(char* hint, uint64_t bytes) = 0;

  // The limits that this PE's memory counts against, and then those of every PE of the job.
  virtual MemoryLimits::Ids limit_ids() const { return {}; }
  virtual void share_limits(const std::vector<MemoryLimits::Ids>& /*job*/) {}
  // Throws OUT_OF_MEMORY if it would do harm for every PE to try to commit `bytes`.
  virtual void check_room(uint64_t /*bytes*/) const {}

  virtual std::unique_ptr<OwnMemory> commit(const Placement& place) = 0;
  virtual std::unique_ptr<Mapping> map_peer(const Placement& place, const Descriptor& descriptor,
                                            const Ticket& ticket) = 0;

  // The size of the program's own allocation that starts at `buffer`. Throws, with the reason,
  // unless adopt() can take it, and peers can map it if it is `shared`.
  virtual uint64_t measure(char* /*buffer*/, bool /*shared*/) const { refuse_buffers(); }
  // Like commit(), with that allocation in place of new memory.
  virtual std::unique_ptr<OwnMemory> adopt(const Placement& /*place*/, char* /*buffer*/) {
    refuse_buffers();
  }

 private:
  [[noreturn]] void refuse_buffers() const {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         std::string("the heap is on ") + name() +
                             ", and only one on CUDA VMM can take in a buffer (see "
                             "NVSHMEM_HEAP_KIND and NVSHMEM_DISABLE_CUDA_VMM)");
  }
};

using BackingFactory = std::unique_ptr<Backing> (*)(const isomem_heap_config& config);

// System memory in a memfd; also registered with the config's CUDA context, if it has one.
std::unique_ptr<Backing> make_system_backing(const isomem_heap_config& config);
// GPU memory, by CUDA's virtual memory management.
std::unique_ptr<Backing> make_vmm_backing(const isomem_heap_config& config);
// GPU memory, by cuMemAlloc and legacy CUDA IPC.
std::unique_ptr<Backing> make_ipc_backing(const isomem_heap_config& config);
// What make_system_backing gives for a config with a context.
std::unique_ptr<Backing> make_registered_backing(const isomem_heap_config& config);

// For memory of make_vmm_backing. One member creates the object, and the others import it.
std::unique_ptr<MulticastObject> create_multicast(const isomem_heap_config& config,
                                                  MulticastShape shape);
std::unique_ptr<MulticastObject> import_multicast(const isomem_heap_config& config,
                                                  MulticastShape shape,
                                                  const Descriptor& descriptor,
                                                  const Ticket& ticket);

}  // namespace isomem::heap
