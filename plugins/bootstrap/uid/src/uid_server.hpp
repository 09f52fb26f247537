// Accepts and authenticates the PEs of the ids that this process has made, and runs a StarServer
// for each id. All ids share one thread, and one listening socket for each address.
#pragma once

#include "protocol.hpp"

namespace isomem::bootstrap {

// Accepts PEs for `id` from now on. Port 0 asks for any port, and the result has the real one.
ServerAddress serve_id(const UniqueId& id, Hmac hmac);

// Whether this process is the id's server. It does not start one.
bool is_served_here(const ServerAddress& server);

}  // namespace isomem::bootstrap
