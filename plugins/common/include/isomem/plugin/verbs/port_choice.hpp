// Which port of which NIC a PE uses.
#pragma once

#include <string>
#include <vector>

#include <isomem/plugin/transport/pci.hpp>

namespace isomem::ibrc {

struct PortName {
  std::string device;
  int number = 0;
  plugin::PciPlace place;

  std::string text() const { return device + ":" + std::to_string(number); }
};

struct PortWishes {
  std::string list;      // NVSHMEM_HCA_LIST
  std::string mapping;   // NVSHMEM_HCA_PE_MAPPING
  bool in_turn = false;  // NVSHMEM_ENABLE_NIC_PE_MAPPING
  plugin::PciPlace gpu;
  int node_rank = 0;
};

// Throws if a setting is malformed, or leaves none of `active`.
PortName choose_port(const std::vector<PortName>& active, const PortWishes& wishes);

}  // namespace isomem::ibrc
