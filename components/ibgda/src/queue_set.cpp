#include "queue_set.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

namespace isomem::ibgda {

QueueSet::QueueSet(Nic& nic, StateMemory& memory, QueueBank::Shape shape, int32_t pes)
    : nic_(nic), memory_(memory), shape_(shape), default_bank_(nic, shape, pes) {}

void QueueSet::connect(const isomem_group& world, std::span<const NicCard> cards) {
  default_bank_.connect(world, cards);
  support::all_or_none(world, [&] { build_table(cards); });
}

const QueueBank& QueueSet::add_bank(const isomem_group& world, std::span<const NicCard> cards) {
  QueueBank::Shape shape = shape_;
  shape.per_pe = 1;
  std::unique_ptr<QueueBank> bank;
  support::all_or_none(world,
                       [&] { bank = std::make_unique<QueueBank>(nic_, shape, world.count); });
  bank->connect(world, cards);
  support::all_or_none(world, [&] {
    memory_.store_release(&table_->created[added_banks_.size()], upload_bank(*bank, cards));
  });
  return *added_banks_.emplace_back(std::move(bank));
}

void QueueSet::publish_banks() {
  memory_.store_release(&table_->created_count, static_cast<uint32_t>(added_banks_.size()));
}

isomem_ibgda_queue* QueueSet::upload_bank(const QueueBank& bank, std::span<const NicCard> cards) {
  auto* written = static_cast<uint32_t*>(memory_.allocate(bank.slots() / 8));
  return upload(bank.records(written, cards).data(), bank.size());
}

void QueueSet::build_table(std::span<const NicCard> cards) {
  constexpr size_t kMailBytes = size_t{ISOMEM_IBGDA_MAILBOXES + 1} * ISOMEM_IBGDA_MAILBOX_BYTES;
  void* mailboxes = nic_.bridge().allocate(kMailBytes);
  uint64_t most_bytes = 1 << 30;
  for (const NicCard& card : cards) most_bytes = std::min(most_bytes, card.max_transfer_bytes);
  const isomem_ibgda_state table{
      .queues = upload_bank(default_bank_, cards),
      .mailboxes = static_cast<unsigned char*>(mailboxes),
      .mailbox_key =
          nic_.register_memory({0, kMailBytes, mailboxes, ISOMEM_MEMORY_HOST}, false).local,
      .queues_per_pe = shape_.per_pe,
      .queue_count = static_cast<uint32_t>(default_bank_.size()),
      .most_bytes = static_cast<uint32_t>(most_bytes / 8 * 8)};
  table_ = upload(&table, 1);
}

void QueueSet::publish(std::span<const isomem_ibgda_region> regions) {
  const isomem_ibgda_regions head{.count = static_cast<uint32_t>(regions.size())};
  auto* fresh =
      static_cast<isomem_ibgda_regions*>(memory_.allocate(sizeof head + regions.size_bytes()));
  memory_.write(fresh, &head, sizeof head);
  memory_.write(fresh + 1, regions.data(), regions.size_bytes());
  memory_.store_release<const isomem_ibgda_regions*>(&table_->regions, fresh);
}

}  // namespace isomem::ibgda
