// Builds an isomem_ibgda_state, and changes it while threads are using it.
#include "qp_set.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

namespace isomem::ibgda {

QpSet::QpSet(Nic& nic, StateMemory& memory, QpOptions options, int32_t pes)
    : nic_(nic), memory_(memory), options_(options), default_bank_(nic, memory, options, pes) {}

void QpSet::connect(const isomem_group& world, std::span<const EndpointInfo> endpoints) {
  default_bank_.connect(world, endpoints);
  support::all_or_none(world, [&] {
    constexpr size_t kBytes =
        size_t{ISOMEM_IBGDA_BOUNCE_BUFFERS + 1} * ISOMEM_IBGDA_BOUNCE_BUFFER_BYTES;
    const isomem_region bounce_buffers{0, kBytes, nic_.allocate(kBytes), ISOMEM_MEMORY_HOST};
    uint64_t max_bytes = 1 << 30;
    for (const EndpointInfo& peer : endpoints)
      max_bytes = std::min(max_bytes, peer.max_transfer_bytes);
    const isomem_ibgda_state state{
        .default_qps = default_bank_.states(),
        .bounce_buffers = static_cast<unsigned char*>(bounce_buffers.address),
        .bounce_lkey = nic_.register_memory(bounce_buffers, Nic::Access::kLocal).lkey,
        .qps_per_pe = options_.qps_per_pe,
        .max_wqe_bytes = static_cast<uint32_t>(max_bytes / 8 * 8)};
    state_ = memory_.upload(&state, 1);
  });
}

const QpBank& QpSet::add_bank(const isomem_group& world, std::span<const EndpointInfo> endpoints) {
  QpOptions options = options_;
  options.qps_per_pe = 1;
  std::unique_ptr<QpBank> bank;
  support::all_or_none(
      world, [&] { bank = std::make_unique<QpBank>(nic_, memory_, options, world.count); });
  bank->connect(world, endpoints);
  support::all_or_none(world, [&] {
    memory_.store_release(&state_->created_qps[added_banks_.size()], bank->states());
  });
  return *added_banks_.emplace_back(std::move(bank));
}

void QpSet::publish_banks() {
  memory_.store_release(&state_->created_count, static_cast<uint32_t>(added_banks_.size()));
}

void QpSet::publish_regions(std::span<const isomem_ibgda_region> regions) {
  const isomem_ibgda_regions header{.count = static_cast<uint32_t>(regions.size())};
  auto* table =
      static_cast<isomem_ibgda_regions*>(memory_.allocate(sizeof header + regions.size_bytes()));
  memory_.write(table, &header, sizeof header);
  memory_.write(table + 1, regions.data(), regions.size_bytes());
  memory_.store_release<const isomem_ibgda_regions*>(&state_->regions, table);
}

}  // namespace isomem::ibgda
