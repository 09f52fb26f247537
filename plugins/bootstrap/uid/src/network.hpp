// Chooses the server's address from the settings, and opens TCP sockets.
#pragma once

#include <isomem/support/descriptor.hpp>
#include <isomem/support/event_loop.hpp>

#include <boost/asio/ip/tcp.hpp>

#include "protocol.hpp"

namespace isomem::bootstrap {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;

Tcp::endpoint to_endpoint(const Address& address);
std::string to_text(const Address& address);
Address local_address(int socket);

// The address of the interface that the settings choose, with port 0.
Address choose_address(const isomem_services& services);

// The address in NVSHMEM_BOOTSTRAP_UID_SESSION_ID, if that is set.
std::optional<ServerAddress> fixed_address(const isomem_services& services);

// The socket is non-blocking and close-on-exec. Asio's own sockets are not close-on-exec.
support::Descriptor open_socket(const Address& address);

// Sets TCP_NODELAY, and keep-alives that break the connection within 30 s of the peer's host dying.
void tune_connection(int socket);

}  // namespace isomem::bootstrap
