#include "queue_bank.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

namespace isomem::ibgda {

QueueBank::QueueBank(Nic& nic, Shape shape, int32_t pes) : nic_(nic), shape_(shape) {
  constexpr uint32_t kMinEntries = 32;
  for (size_t index = 0; index < size_t{shape.per_pe} * pes; ++index) {
    uint64_t* doorbell =
        queues_.emplace_back(nic.make_queue(std::max(shape.depth, kMinEntries)))->doorbell;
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

void QueueBank::connect(const isomem_group& world, std::span<const NicCard> cards) {
  std::vector<uint64_t> own(size());
  std::ranges::transform(queues_, own.begin(), [](const Nic::Queue& one) { return one->token; });
  std::vector<uint64_t> all(own.size() * world.count);
  support::check(world.allgather, world.context, own.data(), all.data(),
                 own.size() * sizeof(uint64_t));
  support::all_or_none(world, [&] {
    for (size_t index = 0; index < size(); ++index) {
      const size_t twin = size_t{shape_.per_pe} * world.rank + index % shape_.per_pe;
      nic_.connect(queue(index), cards[pe_of(index)].address,
                   all[pe_of(index) * own.size() + twin]);
    }
  });
}

size_t QueueBank::slots() const {
  size_t count = 0;
  for (const Nic::Queue& one : queues_) count += one->request_count;
  return count;
}

std::vector<isomem_ibgda_queue> QueueBank::records(uint32_t* written,
                                                   std::span<const NicCard> cards) const {
  std::vector<isomem_ibgda_queue> all;
  for (size_t index = 0; index < size(); ++index) {
    const isomem_nic_queue& made = queue(index);
    all.push_back({.requests = static_cast<unsigned char*>(made.requests),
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
  return all;
}

}  // namespace isomem::ibgda
