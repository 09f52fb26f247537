// NVIDIA's management library, loaded only for the length of a call.
#pragma once

#include <string>

namespace isomem::runtime {

// Bytes that are equal for just the GPUs of one NVLink clique of one cluster. Throws, with the
// reason, if the GPU is in none.
std::string clique_name(const std::string& pci_address);

}  // namespace isomem::runtime
