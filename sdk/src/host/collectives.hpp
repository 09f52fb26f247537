// The host's own collectives: by the CPU on a host heap, by a kernel on a device heap.
#pragma once

#include <isomem/core/collective/arguments.hpp>

#include "process.hpp"
#include "reduction.hpp"

namespace isomem::sdk {

// CPUs shake hands through host memory whatever the heap, so it needs no kernel.
void host_synchronize(Pe& pe, const char* call, int team, bool completes);

// `reduction` is null for a collective that only moves data.
void host_collective(Pe& pe, const char* call, int team, const core::Collective& c,
                     const Reduction* reduction);

}  // namespace isomem::sdk
