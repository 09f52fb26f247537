// The QPs of one queue: the same number to every PE, created and connected together.
#pragma once

#include <isomem/abi/ibgda.h>

#include <span>

#include "nic.hpp"
#include "state_memory.hpp"

namespace isomem::ibgda {

// What each PE tells all others about its NIC.
struct EndpointInfo {
  isomem_nic_address address;
  isomem_ibgda_remote flush_target;
  uint64_t max_transfer_bytes;
};

// Who rings the doorbells, as NVSHMEM_IBGDA_NIC_HANDLER chooses.
enum class DoorbellMode { kPosters, kPostersIfMappable, kDoorbellThread };

struct QpOptions {
  uint32_t qps_per_pe;
  uint32_t depth;  // A power of two.
  DoorbellMode doorbell_mode;
};

class QpBank {
 public:
  // Not collective. Throws if kernels must ring the doorbells and cannot map them.
  QpBank(Nic& nic, StateMemory& memory, QpOptions options, int32_t pes);
  // Collective: connects the QPs, and then uploads their states.
  void connect(const isomem_group& world, std::span<const EndpointInfo> endpoints);

  size_t size() const { return qps_.size(); }
  const isomem_nic_qp& qp(size_t index) const { return *qps_[index]; }
  int32_t pe_of(size_t index) const { return static_cast<int32_t>(index / options_.qps_per_pe); }
  bool needs_doorbell_thread() const { return doorbells_.empty(); }
  // The array that posting threads use. It may be in GPU memory.
  isomem_ibgda_qp* states() const { return states_; }

 private:
  void upload_states(std::span<const EndpointInfo> endpoints);

  Nic& nic_;
  StateMemory& memory_;
  QpOptions options_;
  std::vector<Nic::Qp> qps_;
  std::vector<uint64_t*> doorbells_;  // At the addresses that posting threads use.
  isomem_ibgda_qp* states_ = nullptr;
};

}  // namespace isomem::ibgda
