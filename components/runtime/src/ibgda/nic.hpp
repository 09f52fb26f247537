// An open NIC, and the memory that it shares with its users.
#pragma once

#include <isomem/abi/nic.h>

#include <map>

#include "bridge.hpp"

namespace isomem::runtime {

class Nic {
 public:
  Nic(const isomem_nic_plugin& plugin, isomem_nic_args args, std::unique_ptr<Bridge> bridge);
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;

  const isomem_nic_facts& facts() const { return facts_; }
  Bridge& bridge() { return *bridge_; }

  isomem_nic_queue make_queue(uint32_t entries);
  void connect(const isomem_nic_queue& queue, const isomem_nic_address& peer, uint64_t token);
  // Its address across the bridge, or null.
  uint64_t* map_doorbell(uint64_t* doorbell);

  isomem_nic_keys register_memory(const isomem_region& region, bool remote_access);
  void unregister_memory(uint32_t local_key) { plugin_.unregister_memory(nic_.get(), local_key); }

 private:
  const isomem_nic_plugin& plugin_;
  isomem_nic_facts facts_{.size = sizeof facts_};
  std::unique_ptr<Bridge> bridge_;
  std::unique_ptr<isomem_nic, void (*)(isomem_nic*)> nic_{nullptr, plugin_.close};
  std::map<char*, std::shared_ptr<char>> pages_;
};

}  // namespace isomem::runtime
