// The frames that a connection carries after its handshake.
#pragma once

#include <bit>
#include <cstdint>
#include <stdexcept>

namespace isomem::tcp {

static_assert(std::endian::native == std::endian::little,
              "frames are sent in the byte order of memory");

constexpr uint32_t kMaxTransferBytes = 1U << 30;
constexpr uint32_t kMaxMessageBytes = 64 << 10;
// How many GETs and FLUSHes may await a response. It bounds what a peer can make us queue.
constexpr uint32_t kMaxRequests = 1024;

// kPut, kSend and kGetResponse are followed by a payload of `bytes` bytes. Responses come in the
// order of their requests. kGoodbye tells the peer that the end of the stream is not a crash.
enum class Opcode : uint32_t {
  kPut = 1,
  kGet,
  kSend,
  kFlush,
  kGetResponse,
  kFlushResponse,
  kGoodbye
};

struct Frame {
  Opcode opcode;
  uint32_t bytes;
  uint64_t address;
};

// The peer has violated the protocol, so nothing more that it sends can be trusted.
struct ProtocolError : std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace isomem::tcp
