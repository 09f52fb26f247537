// Connects a PE to the server of a unique id.
#pragma once

#include <isomem/plugin/bootstrap/stall_timer.hpp>
#include <isomem/support/descriptor.hpp>

#include "protocol.hpp"

namespace isomem::bootstrap {

// For messages: "the process that made the unique id (10.0.0.1:4000)".
std::string describe_server(const ServerAddress& server);

// Returns a connection on which the handshake has succeeded.
support::Descriptor connect_to_server(const UniqueId& id, const JoinRequest& request, Hmac hmac,
                                      StallTimer& timer);

}  // namespace isomem::bootstrap
