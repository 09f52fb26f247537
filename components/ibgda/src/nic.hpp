// An open NIC, and the memory that it shares with its users. Any thread may call it.
#pragma once

#include <isomem/abi/nic.h>

#include <map>
#include <mutex>

#include "bridge.hpp"

namespace isomem::ibgda {

class Nic {
 public:
  struct DestroyQueue {
    Nic* nic;
    void operator()(const isomem_nic_queue* queue) const;
  };
  using Queue = std::unique_ptr<const isomem_nic_queue, DestroyQueue>;

  Nic(const isomem_nic_plugin& plugin, isomem_nic_args args, std::unique_ptr<Bridge> bridge);
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;

  const isomem_nic_facts& facts() const { return facts_; }
  // For init, before other threads call.
  Bridge& bridge() { return *bridge_; }

  Queue make_queue(uint32_t entries);
  void connect(const isomem_nic_queue& queue, const isomem_nic_address& peer, uint64_t token);
  // Its address across the bridge, or null.
  uint64_t* map_doorbell(uint64_t* doorbell);

  isomem_nic_keys register_memory(const isomem_region& region, bool remote_access);
  void unregister_memory(uint32_t local_key);

 private:
  const isomem_nic_plugin& plugin_;
  std::mutex mutex_;
  isomem_nic_facts facts_{.size = sizeof facts_};
  std::unique_ptr<Bridge> bridge_;
  std::unique_ptr<isomem_nic, void (*)(isomem_nic*)> nic_{nullptr, plugin_.close};
  std::map<char*, std::shared_ptr<char>> pages_;
};

}  // namespace isomem::ibgda
