// What travels on a connection once both ends have proved who they are.
#pragma once

#include <bit>
#include <cstdint>
#include <stdexcept>

namespace isomem::tcp {

static_assert(std::endian::native == std::endian::little, "frames are sent as they lie in memory");

constexpr uint32_t kMaxTransferBytes = 1U << 30;
constexpr uint32_t kMaxMessageBytes = 64 << 10;
// How many GETs and FLUSHes may await an answer. It bounds what a peer can make us queue.
constexpr uint32_t kMaxQuestions = 1024;

// Put, Send and GetAnswer are followed by `bytes` bytes. Answers come in the order of questions.
enum class Opcode : uint32_t { kPut = 1, kGet, kSend, kFlush, kGetAnswer, kFlushAnswer, kGoodbye };

struct Frame {
  Opcode opcode;
  uint32_t bytes;
  uint64_t address;
};

// The peer broke the rules, so nothing more that it sends can be trusted.
struct ProtocolError : std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace isomem::tcp
