// A step is one range by which a heap grows. Allocating and mapping it is a transaction of a group
// of PEs.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "backing/backing.hpp"
#include "mapping/address_space.hpp"
#include "mapping/descriptor_exchange.hpp"

namespace isomem::heap {

// The parts of a heap that its steps use.
struct HeapParts {
  isomem_heap_config config;
  std::unique_ptr<Domain> domain;
  std::unique_ptr<Backing> backing;
  std::unique_ptr<AddressSpace> space;
  std::optional<support::Error> failure;  // Why the last two are missing. Peers do not know yet.
};

// Owns this PE's memory for the range and its mappings of the peers' memory, so destroying a step
// rolls it back.
class Step {
 public:
  // If `buffer` is given, the step maps that allocation of the program's instead of new memory.
  Step(const HeapParts& heap, uint64_t offset, uint64_t bytes, char* buffer = nullptr)
      : heap_(heap), offset_(offset), bytes_(bytes), buffer_(buffer) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

  // Collective. Commits this PE's memory, exchanges handles, maps the peers' memory and attaches
  // the observer. It succeeds or throws on all members, and returns each member's local address,
  // or zeros for a pool. Threads may call it at once for different groups.
  std::vector<uint64_t> share(const isomem_group& group);

  uint64_t end() const { return offset_ + bytes_; }
  isomem_region region() const;

 private:
  // What is zero at init comes last, where it costs the bootstrap nothing.
  struct Record {
    uint64_t bytes;
    uint32_t shared_already;
    uint32_t maps_peers;
    ShareableHandle shareable;
    DatagramSocket::Name socket_name;
    uint64_t offset;
    uint64_t address;
  };

  template <class MakeRecord>
  std::vector<Record> exchange_records(const isomem_group& group, MakeRecord&& make_record) const;
  std::vector<int32_t> mapped_ranks(const isomem_group& group) const;
  void require_free_memory();
  void commit();
  bool is_shared_with(const isomem_group& group);
  void map_peer(int32_t pe, const Descriptor& descriptor, const ShareableHandle& shareable);
  void attach(const isomem_group& group);

  const HeapParts& heap_;
  const uint64_t offset_;
  const uint64_t bytes_;
  char* const buffer_;

  // The mutex is never held while waiting for a peer.
  std::mutex mutex_;                // Guards the members below.
  std::unique_ptr<OwnMemory> own_;  // Set once.
  std::map<int32_t, std::unique_ptr<Mapping>> peers_;
  std::set<int32_t> shared_with_;  // The members of all groups attached so far.
};

}  // namespace isomem::heap
