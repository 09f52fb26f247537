// Chooses and loads a PE's plugins. Errors list the plugins that are available. A table may end
// before its optional entries, so test those with ISOMEM_HAS_FIELD.
#pragma once

#include <isomem/abi/bootstrap.h>
#include <isomem/abi/nic.h>
#include <isomem/abi/transport.h>

#include <string>
#include <vector>

namespace isomem::runtime {

// Loads the plugin `name`; if that is null, the one in NVSHMEM_BOOTSTRAP; or else the one that
// detects its launcher. Returns null for a job of one PE.
const isomem_bootstrap_plugin* choose_bootstrap(const isomem_services& services, const char* name);

// Throws if the launcher started more processes than the `pes` that the plugin found. This happens
// with MPI under a foreign launcher, where each process becomes a job of its own.
void check_launcher_count(const isomem_services& services, const isomem_bootstrap_plugin& plugin,
                          int32_t pes);

// The plugin in NVSHMEM_REMOTE_TRANSPORT, or else all that load, best first. Network libraries load
// slowly, so call this only if some peer is not mapped.
std::vector<const isomem_transport_plugin*> transport_candidates(const isomem_services& services);

// One transport by name, whatever the settings choose.
const isomem_transport_plugin* load_transport(const isomem_services& services, const char* name);

const isomem_nic_plugin* load_nic(const isomem_services& services, const char* name);

// For error messages: the folders that were searched, and a line for each plugin in them.
std::string describe_transports(const isomem_services& services);

}  // namespace isomem::runtime
