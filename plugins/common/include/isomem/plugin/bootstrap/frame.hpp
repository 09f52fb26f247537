// What a PE and its job's hub say to each other.
#pragma once

#include <isomem/support/error.hpp>
#include <isomem/support/services.hpp>

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

namespace isomem::bootstrap {

inline constexpr size_t kMaxRecordBytes = size_t{1} << 26;
inline constexpr size_t kMaxGatheredBytes = size_t{1} << 30;

enum class Kind : uint32_t {
  // From a PE.
  kRecord = 1,  // Its part of an allgather.
  kAsk,         // Who is missing from the allgather?
  kGiveUp,      // Fail the allgather everywhere. The body says how long the PE has waited.
  kEndJob,      // With the status `value`.
  kGoodbye,
  // From the hub.
  kGathered,
  kMissing,  // The body names them, but only to the first PE that asks.
  kFailed,   // No further allgather can succeed: a status in `value`, and the cause.
  kEnded,    // `pe` ended the job with the status `value`.
  kLost,     // `pe` went away with no goodbye.
  kClosing,  // The hub's host has said goodbye, so the connection may end.
};

struct Header {
  Kind kind;
  int32_t pe = 0;
  int32_t value = 0;
  uint32_t bytes = 0;
};

struct Frame : Header {
  std::string_view body;
};

// One copy serves every PE that a frame goes to.
using Encoded = std::shared_ptr<const std::string>;

inline Encoded encode(Header header, std::string_view body = {}) {
  header.bytes = static_cast<uint32_t>(body.size());
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes += body;
  return std::make_shared<const std::string>(std::move(bytes));
}

// Cuts a byte stream into frames. Memory grows with what arrives, not with what a header claims.
class Decoder {
 public:
  explicit Decoder(size_t max_body_bytes) : max_body_bytes_(max_body_bytes) {}

  // Ends the life of earlier frames' bodies.
  void feed(std::string_view bytes) {
    buffer_.erase(0, taken_);
    taken_ = 0;
    buffer_ += bytes;
  }

  std::optional<Frame> next() {
    const std::string_view rest = std::string_view(buffer_).substr(taken_);
    Header header{};
    if (rest.size() < sizeof header) return std::nullopt;
    std::memcpy(&header, rest.data(), sizeof header);
    if (header.kind < Kind::kRecord || header.kind > Kind::kClosing ||
        header.bytes > max_body_bytes_) {
      throw support::Error(ISOMEM_ERROR_NETWORK, "a malformed bootstrap message arrived");
    }
    if (rest.size() - sizeof header < header.bytes) return std::nullopt;
    taken_ += sizeof header + header.bytes;
    return Frame{header, rest.substr(sizeof header, header.bytes)};
  }

 private:
  size_t max_body_bytes_;
  std::string buffer_;
  size_t taken_ = 0;
};

}  // namespace isomem::bootstrap
