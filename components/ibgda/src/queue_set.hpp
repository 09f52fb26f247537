// The queues from one of this PE's processors to every PE, and the tables that its threads use.
#pragma once

#include "queue_bank.hpp"
#include "state_memory.hpp"

namespace isomem::ibgda {

class QueueSet {
 public:
  // Local. Throws if the users must ring and cannot.
  QueueSet(Nic& nic, StateMemory& memory, QueueBank::Shape shape, int32_t pes);
  // Collective.
  void connect(const isomem_group& world, std::span<const NicCard> cards);

  isomem_ibgda_state* table() const { return table_; }
  const QueueBank& default_bank() const { return default_bank_; }

  // Collective: makes the program's next queue on all PEs, or throws on all and leaves none of it.
  const QueueBank& add_bank(const isomem_group& world, std::span<const NicCard> cards);
  // Lets the users see the added queues.
  void publish_banks();

  // Old tables stay, as running kernels may be reading them.
  void publish(std::span<const isomem_ibgda_region> regions);

  template <class Record>
  Record* upload(const Record* records, size_t count) {
    return memory_.upload(records, count);
  }

 private:
  void build_table(std::span<const NicCard> cards);
  isomem_ibgda_queue* upload_bank(const QueueBank& bank, std::span<const NicCard> cards);

  Nic& nic_;
  StateMemory& memory_;
  QueueBank::Shape shape_;
  QueueBank default_bank_;
  std::vector<std::unique_ptr<QueueBank>> added_banks_;
  isomem_ibgda_state* table_ = nullptr;
};

}  // namespace isomem::ibgda
