// The queues from one of this PE's processors to every PE, and the tables that its threads use.
#pragma once

#include <isomem/abi/ibgda.h>

#include <span>

#include "memory.hpp"
#include "nic.hpp"

namespace isomem::runtime {

// What a PE tells all others of its NIC.
struct NicCard {
  isomem_nic_address address;
  isomem_ibgda_place probe;
  uint64_t max_transfer_bytes;
};

class QueueSet {
 public:
  enum class Ringer { kUsers, kUsersIfPossible, kDoorman };

  struct Shape {
    uint32_t per_pe;
    uint32_t depth;  // A power of two.
    Ringer ringer;
    bool across_bridge;  // Its users are kernels.
  };

  // Local. Throws if the users must ring and cannot.
  QueueSet(Nic& nic, Memory& memory, Shape shape, int32_t pes);
  // Collective.
  void connect(const isomem_group& world, std::span<const NicCard> cards);

  isomem_ibgda* table() const { return table_; }
  std::span<const isomem_nic_queue> queues() const { return queues_; }
  int32_t pe_of(size_t queue) const { return static_cast<int32_t>(queue / shape_.per_pe); }
  bool needs_doorman() const { return doorbells_.empty(); }

  // Old tables stay, as running kernels may be reading them.
  void publish(std::span<const isomem_ibgda_region> regions);

  template <class Record>
  Record* upload(const Record* records, size_t count) {
    void* copy = memory_.allocate(count * sizeof *records);
    memory_.write(copy, records, count * sizeof *records);
    return static_cast<Record*>(copy);
  }

 private:
  void build_table(std::span<const NicCard> cards);

  Nic& nic_;
  Memory& memory_;
  Shape shape_;
  std::vector<isomem_nic_queue> queues_;
  std::vector<uint64_t*> doorbells_;  // As the users see them.
  isomem_ibgda* table_ = nullptr;
};

}  // namespace isomem::runtime
