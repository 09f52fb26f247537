// Multi-node NVLink: which clique a GPU is in, and whether its PEs can really map each other.
#pragma once

#include <optional>

#include "membership.hpp"
#include "topology/gpu.hpp"

namespace isomem::runtime {

// Returns the value for GpuRecord::clique. It queries NVML only in a multi-node job.
uint64_t find_clique(const Gpu& gpu, const Membership& members);

// Collective. Tests each clique by mapping a page among its PEs, and returns the error on all PEs
// if that fails. NVML cannot tell whether two hosts share an IMEX domain and channel.
std::optional<std::string> try_fabrics(const isomem_job& job, const Topology& topology,
                                       void* cuda_context);

}  // namespace isomem::runtime
