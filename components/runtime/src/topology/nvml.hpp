// Asks NVML for a GPU's NVLink clique. The library is loaded only during the call.
#pragma once

#include <string>

namespace isomem::runtime {

// Returns a key that exactly the GPUs of one clique share. Throws if the GPU is in no clique.
std::string clique_name(const std::string& pci_address);

}  // namespace isomem::runtime
