// The queues from one of this PE's processors to every PE, and the tables that its threads use.
#pragma once

#include "memory/memory.hpp"
#include "queue_bank.hpp"

namespace isomem::runtime {

class QueueSet {
 public:
  // Local. Throws if the users must ring and cannot.
  QueueSet(Nic& nic, Memory& memory, QueueBank::Shape shape, int32_t pes);
  // Collective.
  void connect(const isomem_group& world, std::span<const NicCard> cards);

  isomem_ibgda* table() const { return table_; }
  const QueueBank& default_bank() const { return default_bank_; }

  // Collective: makes the program's next queue on all PEs, or throws on all and leaves none of it.
  const QueueBank& add_bank(const isomem_group& world, std::span<const NicCard> cards);
  // Lets the users see the added queues.
  void publish_banks();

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
  isomem_ibgda_queue* upload_bank(const QueueBank& bank, std::span<const NicCard> cards);
  // For a word of the table that running threads read.
  template <class Word>
  void store_release(Word* word, Word value);

  Nic& nic_;
  Memory& memory_;
  QueueBank::Shape shape_;
  QueueBank default_bank_;
  std::vector<std::unique_ptr<QueueBank>> added_banks_;
  isomem_ibgda* table_ = nullptr;
};

}  // namespace isomem::runtime
