// The messages that the PEs' monitor threads exchange, and the events of the control plane.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace isomem::runtime {

struct ControlMessage {
  enum Kind : uint32_t {
    kHeartbeat,
    kAck,
    kLeft,         // PE `subject` has exited with `status`, without finalize.
    kFinalized,    // The sender has finished all its transfers, and watches no PE any more.
    kFailed,       // PE `subject` has failed; the text says how.
    kEndJob,       // Exit with `status`. The text, if any, is the cause.
    kWaiting,      // To the coordinator: the sender has been in one wait for `value` ns.
    kAbortWaits,   // All remaining PEs are deadlocked.
    kStatusQuery,  // What are you waiting for? For a stall, `value` is its key, the text its call.
    kStatusReply,  // The text describes the wait, and `subject` is the awaited PE or -1.
    kReported      // A stall report has been printed.
  };
  enum Flag : uint32_t {
    kWantsAck = 1 << 0,
    kFatal = 1 << 1,            // In a query: the report will end the job.
    kInSameCall = 1 << 2,       // In a reply: the sender waits in the call that was asked about.
    kAlreadyReported = 1 << 3,  // In a reply: an earlier report has covered this stall.
    kNeedsPeer = 1 << 4,        // In kWaiting: only another PE could have ended the wait.
  };

  Kind kind;
  uint32_t flags = 0;
  int32_t from = -1;
  int32_t to = -1;
  int32_t subject = -1;
  int32_t status = 0;
  uint64_t query = 0;  // Matches a reply to its query.
  uint64_t value = 0;
  char characters[472] = {};

  bool has(Flag flag) const { return (flags & flag) != 0; }
  std::string text() const { return {characters, strnlen(characters, sizeof characters)}; }
  ControlMessage with_text(const std::string& text) const {
    ControlMessage message = *this;
    text.copy(message.characters, sizeof characters);
    return message;
  }
};

// A PE that can no longer be reached.
struct PeerLoss {
  enum class Kind {
    kDied,          // Its process has ended.
    kExited,        // Its process has ended with status zero.
    kDisconnected,  // The connection to it broke.
    kUnreachable    // No connection could be made, so the PE may well be alive.
  };

  int32_t pe;
  Kind kind;
  std::string cause;  // Such as "has died"; it follows the PE's name in a message.
};

struct ControlEvents {
  std::vector<ControlMessage> messages;
  std::vector<PeerLoss> losses;  // To be handled after the messages.
};

}  // namespace isomem::runtime
