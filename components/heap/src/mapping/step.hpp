// One range of a heap, and the transaction that backs it on a group of PEs.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "mapping/address_space.hpp"
#include "backing/backing.hpp"
#include "mapping/descriptor_exchange.hpp"

namespace isomem::heap {

// What a heap lends to its steps.
struct HeapParts {
  isomem_heap_config config;
  std::unique_ptr<Domain> domain;
  std::unique_ptr<Backing> backing;
  std::unique_ptr<AddressSpace> space;
};

// Owns this PE's memory for the range and its mappings of the peers', so to destroy a step is to
// roll it back.
class Step {
 public:
  // With a `buffer`, that allocation of the program's is this PE's memory.
  Step(const HeapParts& heap, uint64_t offset, uint64_t bytes, char* buffer = nullptr)
      : heap_(heap), offset_(offset), bytes_(bytes), buffer_(buffer) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

  // Collective: commit, exchange, map, agree, attach. Returns on all members or throws on all.
  // Gives each member's own address. Threads may call it at once for different groups.
  std::vector<uint64_t> share(const isomem_group& group);

  uint64_t end() const { return offset_ + bytes_; }
  isomem_region region() const;

 private:
  struct Offer {
    uint64_t offset;
    uint64_t bytes;
    uint64_t address;
    uint64_t shared_already;
    Mailbox::Name mailbox;
    Ticket ticket;
  };

  template <class MakeOffer>
  std::vector<Offer> swap_offers(const isomem_group& group, MakeOffer&& make_offer) const;
  std::vector<int32_t> mapped_ranks(const isomem_group& group) const;
  void check_room();
  void commit();
  bool is_shared_with(const isomem_group& group);
  void map_peer(int32_t pe, const Descriptor& descriptor, const Ticket& ticket);
  void attach(const isomem_group& group);

  const HeapParts& heap_;
  const uint64_t offset_;
  const uint64_t bytes_;
  char* const buffer_;

  std::mutex mutex_;                // For what follows. Never held while waiting for a peer.
  std::unique_ptr<OwnMemory> own_;  // Set once.
  std::map<int32_t, std::unique_ptr<Mapping>> peers_;
  std::set<int32_t> shared_with_;  // The members of every group that has been attached.
};

}  // namespace isomem::heap
