// All the QPs of a PE's kernels, or of its host threads, and the isomem_ibgda_state that lists
// them.
#pragma once

#include "qp_bank.hpp"

namespace isomem::ibgda {

class QpSet {
 public:
  // Not collective: creates the default queue's QPs. Throws as QpBank does.
  QpSet(Nic& nic, StateMemory& memory, QpOptions options, int32_t pes);
  // Collective: connects them, and builds the state.
  void connect(const isomem_group& world, std::span<const EndpointInfo> endpoints);

  isomem_ibgda_state* state() const { return state_; }
  StateMemory& memory() const { return memory_; }
  const QpBank& default_bank() const { return default_bank_; }

  // Collective: creates the program's next queue on all PEs, or throws on all and leaves none of
  // it.
  const QpBank& add_bank(const isomem_group& world, std::span<const EndpointInfo> endpoints);
  // Lets posting threads see the added queues.
  void publish_banks();

  // Replaces the region table. The old one is not freed, because running kernels may be reading it.
  void publish_regions(std::span<const isomem_ibgda_region> regions);

 private:
  Nic& nic_;
  StateMemory& memory_;
  QpOptions options_;
  QpBank default_bank_;
  std::vector<std::unique_ptr<QpBank>> added_banks_;
  isomem_ibgda_state* state_ = nullptr;
};

}  // namespace isomem::ibgda
