// Finds out by trial which PEs can use each other's GPU memory. A driver may offer peer access that
// loses every store, and may grant access to a GPU that it does not list.
#pragma once

#include <functional>
#include <memory>

#include "memory/shared_heap.hpp"
#include "topology/gpu.hpp"

namespace isomem::runtime {

struct ProvenTopology {
  Topology topology;
  // The pool on which the trial has passed, or null if none was needed. Keeping it saves the PEs
  // from exchanging and mapping another.
  std::unique_ptr<SharedHeap> pool;
};

// Collective. Returns the topology in which every pair of mapped PEs has exchanged a word. `gpu`
// may be null with a host heap, which needs no trial.
ProvenTopology find_proven_topology(
    const isomem_job& job, Gpu* gpu, const std::vector<PeRecord>& pes,
    const TopologyOptions& options,
    const std::function<isomem_heap_config(const Topology&)>& pool_for);

}  // namespace isomem::runtime
