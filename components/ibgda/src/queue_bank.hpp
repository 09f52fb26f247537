// Queue pairs to every PE, which are made and connected together.
#pragma once

#include <isomem/abi/ibgda.h>

#include <span>

#include "nic.hpp"

namespace isomem::ibgda {

// What a PE tells all others of its NIC.
struct NicCard {
  isomem_nic_address address;
  isomem_ibgda_place probe;
  uint64_t max_transfer_bytes;
};

class QueueBank {
 public:
  enum class Ringer { kUsers, kUsersIfPossible, kDoorman };

  struct Shape {
    uint32_t per_pe;
    uint32_t depth;  // A power of two.
    Ringer ringer;
    bool across_bridge;  // Its users are kernels.
  };

  // Local. Throws if the users must ring and cannot.
  QueueBank(Nic& nic, Shape shape, int32_t pes);
  // Collective.
  void connect(const isomem_group& world, std::span<const NicCard> cards);

  size_t size() const { return queues_.size(); }
  const isomem_nic_queue& queue(size_t index) const { return *queues_[index]; }
  int32_t pe_of(size_t index) const { return static_cast<int32_t>(index / shape_.per_pe); }
  bool needs_doorman() const { return doorbells_.empty(); }

  // What its users keep of each queue. `written` is zeroed memory of theirs, a bit for each slot.
  size_t slots() const;
  std::vector<isomem_ibgda_queue> records(uint32_t* written, std::span<const NicCard> cards) const;

 private:
  Nic& nic_;
  Shape shape_;
  std::vector<Nic::Queue> queues_;
  std::vector<uint64_t*> doorbells_;  // As the users see them.
};

}  // namespace isomem::ibgda
