// Converts addresses, and reads the settings that choose them.
#include "network.hpp"

#include <boost/lexical_cast.hpp>
#include <isomem/support/ip_interfaces.hpp>
#include <isomem/support/services.hpp>
#include <isomem/support/text.hpp>

#include <netinet/tcp.h>

namespace isomem::bootstrap {
namespace {

constexpr const char* kSessionSetting = "NVSHMEM_BOOTSTRAP_UID_SESSION_ID";

Address to_address(const Tcp::endpoint& endpoint) {
  const asio::ip::address ip = endpoint.address();
  if (ip.is_v6()) return {ip.to_v6().to_bytes(), endpoint.port(), 6};
  const auto bytes = ip.to_v4().to_bytes();
  return {{bytes[0], bytes[1], bytes[2], bytes[3]}, endpoint.port(), 4};
}

Address to_address(const sockaddr_storage& storage) {
  Tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), &storage, endpoint.capacity());
  return to_address(endpoint);
}

// The name of the uid bootstrap's own setting if that is set, or else of the one for all sockets.
const char* socket_setting(const isomem_services& services, const char* own, const char* common) {
  return support::setting(services, own) ? own : common;
}

const char* family_setting(const isomem_services& services) {
  return socket_setting(services, "NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY", "NVSHMEM_SOCKET_FAMILY");
}

bool family_allows(const isomem_services& services, const Address& address) {
  const std::string family = support::text_setting(services, family_setting(services));
  return family.empty() || family == (address.version == 4 ? "af_inet" : "af_inet6");
}

bool is_loopback(const Address& address) { return to_endpoint(address).address().is_loopback(); }

// Whether the user meant loopback, as opposed to a host name that happens to resolve to it.
bool means_loopback(const std::string& host) {
  return host.starts_with("127.") || host.find("localhost") != std::string::npos;
}

}  // namespace

Tcp::endpoint to_endpoint(const Address& address) {
  const auto& ip = address.ip;
  if (address.version == 6) return {asio::ip::address_v6(ip), address.port};
  return {asio::ip::address_v4({ip[0], ip[1], ip[2], ip[3]}), address.port};
}

std::string to_text(const Address& address) {
  return boost::lexical_cast<std::string>(to_endpoint(address));
}

Address local_address(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  support::checked(::getsockname(socket, reinterpret_cast<sockaddr*>(&storage), &size),
                   "getsockname");
  return to_address(storage);
}

Address choose_address(const isomem_services& services) {
  const char* filter =
      socket_setting(services, "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "NVSHMEM_SOCKET_IFNAME");
  return to_address(support::chosen_interface(services, filter, family_setting(services)).address);
}

std::optional<ServerAddress> fixed_address(const isomem_services& services) {
  const std::string text = support::text_setting(services, kSessionSetting);
  if (text.empty()) return std::nullopt;
  const auto unusable = [&](const std::string& why) {
    return support::Error(ISOMEM_ERROR_INVALID_VALUE,
                          fmt::format("{}={}: {}", kSessionSetting, text, why));
  };

  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const uint16_t port = support::parse_number<uint16_t>(text.substr(colon + 1)).value_or(0);
  if (colon == std::string::npos || host.empty() || port == 0 ||
      (!bracketed && host.find(':') != std::string::npos)) {
    throw unusable("write HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535");
  }

  support::EventLoop loop;
  boost::system::error_code error;
  const auto found = Tcp::resolver(loop).resolve(host, std::to_string(port),
                                                 Tcp::resolver::numeric_service, error);
  if (error) throw unusable(error.message());
  std::optional<Address> best;  // IPv4 if there is a choice, so that all hosts choose alike.
  for (const auto& entry : found) {
    const Address address = to_address(entry.endpoint());
    if (!bracketed && !family_allows(services, address)) continue;
    if (!best || address.version < best->version) best = address;
  }
  if (!best)
    throw unusable(fmt::format("it has no address that fits {}", family_setting(services)));
  if (bracketed || means_loopback(host) || !is_loopback(*best)) {
    return ServerAddress{.address = *best, .is_fixed = 1};
  }

  // Debian resolves a host's own name to 127.0.1.1. This host cannot tell to which of its addresses
  // other hosts resolve the name, so it listens on all of them.
  Address external = choose_address(services);
  external.port = port;
  if (is_loopback(external)) return ServerAddress{.address = *best, .is_fixed = 1};
  return ServerAddress{.address = external, .is_fixed = 1, .binds_all_interfaces = 1};
}

support::Descriptor open_socket(const Address& address) {
  const int family = address.version == 6 ? AF_INET6 : AF_INET;
  return support::Descriptor::checked(
      ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
}

void tune_connection(int socket) {
  support::set_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  support::set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  support::set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  support::set_socket_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  support::set_socket_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
  support::set_socket_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 25'000);
}

}  // namespace isomem::bootstrap
