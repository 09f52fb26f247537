// Multi-node NVLink: which clique a GPU is in, and whether its PEs can really map each other.
#pragma once

#include <optional>

#include "membership.hpp"
#include "topology/gpu.hpp"

namespace isomem::runtime {

// For GpuRecord::clique. It asks the driver only in a job that has a use for the answer.
uint64_t find_clique(const Gpu& gpu, const Membership& members);

// Collective. Has the PEs of every fabric map a page of each other's, and gives all PEs the reason
// if any cannot. NVML does not know whether two hosts share an IMEX domain and channel.
std::optional<std::string> try_fabrics(const isomem_job& job, const Topology& topology,
                                       void* cuda_context);

}  // namespace isomem::runtime
