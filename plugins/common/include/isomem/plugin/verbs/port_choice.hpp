// Chooses the NIC port that a PE uses.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include <isomem/plugin/transport/pci.hpp>

namespace isomem::verbs {

struct PortName {
  std::string device;
  int number = 0;
  plugin::PciLocation location;

  std::string text() const { return fmt::format("{}:{}", device, number); }
};

struct PortSelection {
  std::string list;          // NVSHMEM_HCA_LIST
  std::string mapping;       // NVSHMEM_HCA_PE_MAPPING
  bool round_robin = false;  // NVSHMEM_ENABLE_NIC_PE_MAPPING
  plugin::PciLocation gpu;
  int node_rank = 0;
};

// Throws if a setting is malformed, or leaves none of `active`.
PortName choose_port(const std::vector<PortName>& active, const PortSelection& selection);

}  // namespace isomem::verbs
