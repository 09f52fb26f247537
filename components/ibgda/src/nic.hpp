// An open NIC: the plugin's functions behind a lock, so that any thread may call them.
#pragma once

#include <isomem/abi/nic.h>

#include <map>
#include <mutex>

#include "gpu_mapping.hpp"

namespace isomem::ibgda {

class Nic {
 public:
  struct DestroyQp {
    Nic* nic;
    void operator()(const isomem_nic_qp* qp) const;
  };
  using Qp = std::unique_ptr<const isomem_nic_qp, DestroyQp>;
  enum class Access { kLocal, kRemote };

  Nic(const isomem_nic_plugin& plugin, isomem_nic_args args, std::unique_ptr<GpuMapping> mapping);
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;

  const isomem_nic_facts& facts() const { return facts_; }
  // Zeroed host memory that kernels can address.
  void* allocate(size_t bytes);

  Qp create_qp(uint32_t entries);
  void connect_qp(const isomem_nic_qp& qp, const isomem_nic_address& peer, uint64_t token);
  // The address at which kernels can ring it, or null.
  uint64_t* map_doorbell(uint64_t* doorbell);

  isomem_nic_keys register_memory(const isomem_region& region, Access access);
  void unregister_memory(uint32_t lkey);

 private:
  const isomem_nic_plugin& plugin_;
  std::mutex mutex_;
  isomem_nic_facts facts_{.size = sizeof facts_};
  std::unique_ptr<GpuMapping> mapping_;
  std::unique_ptr<isomem_nic, void (*)(isomem_nic*)> nic_{nullptr, plugin_.close};
  std::map<char*, std::shared_ptr<char>> uar_pages_;  // From the host's address to the kernels'.
};

}  // namespace isomem::ibgda
