// The calling side of unique ids.
#pragma once

#include "rendezvous.hpp"

#include <isomem/plugin/bootstrap/patience.hpp>

namespace isomem::bootstrap {

// "the process that made the unique id (10.0.0.1:4000)", for messages.
std::string describe_host(const Venue& venue);

// A connection to the id's hub, on which both sides have proved themselves.
Descriptor call_host(const UniqueId& id, const Hello& hello, Sign sign, Patience& patience);

}  // namespace isomem::bootstrap
