#include "queue_set.hpp"

#include <algorithm>
#include <isomem/support/group.hpp>

namespace isomem::runtime {

QueueSet::QueueSet(Nic& nic, Memory& memory, Shape shape, int32_t pes)
    : nic_(nic), memory_(memory), shape_(shape) {
  constexpr uint32_t kLeastEntries = 32;
  for (size_t index = 0; index < size_t{shape.per_pe} * pes; ++index) {
    uint64_t* doorbell =
        queues_.emplace_back(nic.make_queue(std::max(shape.depth, kLeastEntries))).doorbell;
    if (shape.ringer == Ringer::kDoorman) continue;
    doorbells_.push_back(shape.across_bridge ? nic.map_doorbell(doorbell) : doorbell);
  }
  if (std::ranges::count(doorbells_, nullptr) == 0) return;
  if (shape.ringer == Ringer::kUsers) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "the GPU cannot map the NIC's doorbell; load the NVIDIA driver with "
                         "PeerMappingOverride=1, or set NVSHMEM_IBGDA_NIC_HANDLER to auto or cpu");
  }
  doorbells_.clear();
}

void QueueSet::connect(const isomem_group& world, std::span<const NicCard> cards) {
  std::vector<uint64_t> own(queues_.size());
  std::ranges::transform(queues_, own.begin(), &isomem_nic_queue::token);
  std::vector<uint64_t> all(own.size() * world.count);
  support::check(world.allgather, world.context, own.data(), all.data(),
                 own.size() * sizeof(uint64_t));
  support::all_or_none(world, [&] {
    for (size_t index = 0; index < queues_.size(); ++index) {
      const size_t twin = size_t{shape_.per_pe} * world.rank + index % shape_.per_pe;
      nic_.connect(queues_[index], cards[pe_of(index)].address,
                   all[pe_of(index) * own.size() + twin]);
    }
    build_table(cards);
  });
}

void QueueSet::build_table(std::span<const NicCard> cards) {
  size_t slots = 0;
  for (const isomem_nic_queue& queue : queues_) slots += queue.request_count;
  auto* written = static_cast<uint32_t*>(memory_.allocate(slots / 8));

  std::vector<isomem_ibgda_queue> queues;
  for (size_t index = 0; index < queues_.size(); ++index) {
    const isomem_nic_queue& made = queues_[index];
    queues.push_back({.requests = static_cast<unsigned char*>(made.requests),
                      .completions = static_cast<unsigned char*>(made.completions),
                      .record = made.record,
                      .doorbell = needs_doorman() ? nullptr : doorbells_[index],
                      .written = written,
                      .probe = cards[pe_of(index)].probe,
                      .request_count = made.request_count,
                      .completion_count = made.completion_count,
                      .depth = shape_.depth,
                      .number = made.number,
                      .pe = pe_of(index),
                      .tickets = ISOMEM_IBGDA_FIRST_TICKET,
                      .probed = ISOMEM_IBGDA_FIRST_TICKET,
                      .published = ISOMEM_IBGDA_FIRST_TICKET,
                      .progress = ISOMEM_IBGDA_FIRST_TICKET});
    written += made.request_count / 32;
  }

  constexpr size_t kMailBytes = size_t{ISOMEM_IBGDA_MAILBOXES + 1} * ISOMEM_IBGDA_MAILBOX_BYTES;
  void* mailboxes = nic_.bridge().allocate(kMailBytes);
  uint64_t most_bytes = 1 << 30;
  for (const NicCard& card : cards) most_bytes = std::min(most_bytes, card.max_transfer_bytes);
  const isomem_ibgda table{
      .queues = upload(queues.data(), queues.size()),
      .mailboxes = static_cast<unsigned char*>(mailboxes),
      .mailbox_key =
          nic_.register_memory({0, kMailBytes, mailboxes, ISOMEM_MEMORY_HOST}, false).local,
      .queues_per_pe = shape_.per_pe,
      .queue_count = static_cast<uint32_t>(queues.size()),
      .most_bytes = static_cast<uint32_t>(most_bytes / 8 * 8)};
  table_ = upload(&table, 1);
}

void QueueSet::publish(std::span<const isomem_ibgda_region> regions) {
  const isomem_ibgda_regions head{.count = static_cast<uint32_t>(regions.size())};
  auto* fresh =
      static_cast<isomem_ibgda_regions*>(memory_.allocate(sizeof head + regions.size_bytes()));
  memory_.write(fresh, &head, sizeof head);
  memory_.write(fresh + 1, regions.data(), regions.size_bytes());
  if (shape_.across_bridge) {
    memory_.write(static_cast<void*>(&table_->regions), static_cast<void*>(&fresh), sizeof(void*));
  } else {
    __atomic_store_n(&table_->regions, fresh, __ATOMIC_RELEASE);
  }
}

}  // namespace isomem::runtime
