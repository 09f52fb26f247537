// Each end of a new connection proves that it holds the job's secret, by signing a number that the
// other has just made up. The caller proves it first, so a stranger never sees a signature.
//
//   callee: Challenge      caller: Introduction      callee: Verdict
#pragma once

#include <sys/random.h>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/support/signature.hpp>

namespace isomem::tcp {

using Nonce = std::array<uint8_t, 16>;

// "isomtcp1". The last byte is the version of the frames.
constexpr uint64_t kProtocol = 0x317063746d6f7369;

// What a signature vouches for. kCrossed turns a call down because the callee's own is on its way.
enum class Claim : uint32_t { kCalling = 1, kWelcome, kCrossed };

struct Challenge {
  uint64_t protocol;
  Nonce nonce;
};

struct Introduction {
  int32_t caller;
  Nonce nonce;
  support::Signature signature;
};

struct Verdict {
  Claim claim;
  support::Signature signature;
};

// What is signed. It ties a signature to one connection, one direction and one purpose.
struct Transcript {
  int32_t caller = 0;
  int32_t callee = 0;
  Nonce caller_nonce{};
  Nonce callee_nonce{};
  Claim claim = Claim::kCalling;
};

inline Nonce fresh_nonce() {
  Nonce nonce;
  support::checked(getentropy(nonce.data(), nonce.size()), "getentropy");
  return nonce;
}

}  // namespace isomem::tcp
