// The messages between a StarServer and the PEs that are its clients.
#pragma once

#include <cstdint>
#include <isomem/support/error.hpp>
#include <memory>
#include <string>
#include <string_view>

namespace isomem::star {

inline constexpr size_t kMaxRecordBytes = size_t{1} << 26;
inline constexpr size_t kMaxGatheredBytes = size_t{1} << 30;

enum class Kind : uint32_t {
  // From a PE to the server.
  kRecord = 1,    // The PE's part of an allgather.
  kQueryMissing,  // Asks which PEs have not reached the allgather.
  kTimedOut,      // Fails the allgather on all PEs. The body is the start of the error message.
  kEndJob,        // Ends the job with the exit status in `value`.
  kGoodbye,       // The PE is closing its bootstrap.
  // From the server to a PE.
  kGathered,  // All PEs' records, in rank order.
  kMissing,   // Answers kQueryMissing. Only the first PE to ask gets the names, so only one warns.
  kFailed,    // No further allgather can succeed. `value` is a status, and the body is the cause.
  kEnded,     // `pe` ended the job with the exit status in `value`.
  kLost,      // `pe` disconnected without a goodbye.
  kClosing,   // The PE that runs the server has said goodbye, so a disconnection is no failure.
};

struct Header {
  Kind kind;
  int32_t pe = 0;
  int32_t value = 0;
  uint32_t bytes = 0;  // The size of the body that follows.
};

struct Frame : Header {
  std::string_view body;
};

// It is shared, so that a broadcast needs only one copy.
using EncodedFrame = std::shared_ptr<const std::string>;

inline EncodedFrame encode(Header header, std::string_view body = {}) {
  header.bytes = static_cast<uint32_t>(body.size());
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes += body;
  return std::make_shared<const std::string>(std::move(bytes));
}

inline support::Error unexpected_frame() {
  return {ISOMEM_ERROR_NETWORK, "an unexpected bootstrap message arrived"};
}

}  // namespace isomem::star
