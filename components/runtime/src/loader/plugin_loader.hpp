// Which plugins a PE uses. Failures are support::Error, and list what is available.
// A table's optional entries may lie past its size: look with ISOMEM_HAS_FIELD.
#pragma once

#include <isomem/abi/bootstrap.h>
#include <isomem/abi/nic.h>
#include <isomem/abi/transport.h>

#include <string>
#include <vector>

namespace isomem::runtime {

// The plugin called `name`; if that is null, NVSHMEM_BOOTSTRAP's; else the launcher's.
// Null means that the job is one PE.
const isomem_bootstrap_plugin* choose_bootstrap(const isomem_services& services, const char* name);

// Throws if the launcher started more processes than the `pes` that the plugin has found. Under
// another's launcher, MPI makes each process a job of its own.
void require_launchers_count(const isomem_services& services, const isomem_bootstrap_plugin& plugin,
                             int32_t pes);

// NVSHMEM_REMOTE_TRANSPORT's plugin, or else all that load, best first. Network libraries are slow
// to load, so ask only when some peer is not mapped.
std::vector<const isomem_transport_plugin*> transport_candidates(const isomem_services& services);

// One transport by name, whatever the settings choose.
const isomem_transport_plugin* load_transport(const isomem_services& services, const char* name);

const isomem_nic_plugin* load_nic(const isomem_services& services, const char* name);

// For the end of an error message: where plugins were sought, and a line for each that was found.
std::string describe_transports(const isomem_services& services);

}  // namespace isomem::runtime
