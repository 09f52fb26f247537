// Creates the QPs of one queue, and connects each to its twin on the peer.
#include "qp_bank.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

namespace isomem::ibgda {

QpBank::QpBank(Nic& nic, StateMemory& memory, QpOptions options, int32_t pes)
    : nic_(nic), memory_(memory), options_(options) {
  constexpr uint32_t kMinEntries = 32;  // One whole word of ready bits.
  for (size_t index = 0; index < size_t{options.qps_per_pe} * pes; ++index) {
    uint64_t* doorbell =
        qps_.emplace_back(nic.create_qp(std::max(options.depth, kMinEntries)))->doorbell;
    if (options.doorbell_mode == DoorbellMode::kDoorbellThread) continue;
    doorbells_.push_back(memory.is_on_gpu() ? nic.map_doorbell(doorbell) : doorbell);
  }
  if (std::ranges::count(doorbells_, nullptr) == 0) return;
  if (options.doorbell_mode == DoorbellMode::kPosters) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "the GPU cannot map the NIC's doorbell; load the NVIDIA driver with "
                         "PeerMappingOverride=1, or set NVSHMEM_IBGDA_NIC_HANDLER to auto or cpu");
  }
  doorbells_.clear();
}

void QpBank::connect(const isomem_group& world, std::span<const EndpointInfo> endpoints) {
  std::vector<uint64_t> tokens(size());
  std::ranges::transform(qps_, tokens.begin(), &isomem_nic_qp::token);
  std::vector<uint64_t> all_tokens(size() * world.count);
  support::check(world.allgather, world.context, tokens.data(), all_tokens.data(),
                 size() * sizeof(uint64_t));
  support::all_or_none(world, [&] {
    for (size_t index = 0; index < size(); ++index) {
      const int32_t pe = pe_of(index);
      const size_t twin = size_t{options_.qps_per_pe} * world.rank + index % options_.qps_per_pe;
      nic_.connect_qp(qp(index), endpoints[pe].address, all_tokens[pe * size() + twin]);
    }
    upload_states(endpoints);
  });
}

void QpBank::upload_states(std::span<const EndpointInfo> endpoints) {
  size_t wqebbs = 0;
  for (const Nic::Qp& one : qps_) wqebbs += one->sq_size;
  auto* ready_bits = static_cast<uint32_t*>(memory_.allocate(wqebbs / 8));

  std::vector<isomem_ibgda_qp> states;
  for (size_t index = 0; index < size(); ++index) {
    const isomem_nic_qp& created = qp(index);
    states.push_back({.sq = static_cast<unsigned char*>(created.sq),
                      .cq = static_cast<const unsigned char*>(created.cq),
                      .doorbell_record = created.doorbell_record,
                      .doorbell = needs_doorbell_thread() ? nullptr : doorbells_[index],
                      .ready_bits = ready_bits,
                      .flush_target = endpoints[pe_of(index)].flush_target,
                      .sq_size = created.sq_size,
                      .cq_size = created.cq_size,
                      .depth = options_.depth,
                      .qpn = created.qpn,
                      .pe = pe_of(index),
                      .next_index = ISOMEM_IBGDA_FIRST_WQE_INDEX,
                      .flushed = ISOMEM_IBGDA_FIRST_WQE_INDEX,
                      .published = ISOMEM_IBGDA_FIRST_WQE_INDEX,
                      .completed = ISOMEM_IBGDA_FIRST_WQE_INDEX});
    ready_bits += created.sq_size / 32;
  }
  states_ = memory_.upload(states.data(), states.size());
}

}  // namespace isomem::ibgda
