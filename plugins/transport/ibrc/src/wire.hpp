// What PEs tell each other: addresses, memory keys and connect messages.
#pragma once

#include <array>

#include <isomem/plugin/verbs/port.hpp>

namespace isomem::ibrc {

using namespace verbs;

// Where one of a PE's ports takes datagrams. Peers learn that of its first port in init.
struct EndpointInfo {
  PortAddress port_address;
  uint32_t datagram_qpn;  // Zero if there is no such port.
  uint64_t instance;      // Random, so that a message for an earlier endpoint cannot be replayed.
};
static_assert(sizeof(EndpointInfo) == 32, "init gathers it from every PE");

using Endpoints = std::array<EndpointInfo, kMaxPorts>;

// Init gathers it for each region, without its trailing zeros.
struct [[gnu::packed]] RemoteKey {
  uint8_t ports;       // A bit for each port on which the memory is registered.
  uint8_t memory : 4;  // ISOMEM_MEMORY_*
  uint8_t takes_atomics : 4;
  uint32_t rkeys[kMaxPorts];
};

enum class MessageKind : uint32_t {
  kRequest,
  kReply,  // The sender's QP is ready to receive.
  kProbe   // Only shows that one port reaches another.
};

// Tells a peer how to connect to our RC QP for it.
struct ConnectMessage {
  MessageKind kind;
  int32_t from;
  uint64_t instance;  // The receiver's EndpointInfo::instance.
  uint32_t qpn;
  uint32_t psn;
  uint64_t flush_address;  // Host memory that the receiver may read.
  uint32_t flush_rkey;
  uint32_t round;       // Of a probe.
  Endpoints endpoints;  // All the sender's.
};

}  // namespace isomem::ibrc
