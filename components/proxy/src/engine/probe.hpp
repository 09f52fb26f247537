// Tries a transport with real traffic, before the job depends on it.
#pragma once

#include "engine/transport.hpp"

namespace isomem::proxy {

// Collective. Each PE exchanges a word with its probe_peers. Throws on all PEs if the transport
// reports a failure, or if no further PE has finished for `timeout` seconds. After a success no
// operation is outstanding.
void probe(Transport& transport, const isomem_proxy_config& config, uint64_t timeout);

}  // namespace isomem::proxy
