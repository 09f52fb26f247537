// The challenge-response protocol in which the two ends of a new connection prove to each other
// that they hold the same secret, without sending it.
//
//   server -> client   Challenge   the server's nonce
//   client -> server   Hello       who the client is, its nonce, and a signature
//   server -> client   Reply       the server's verdict, and a signature
//
// Each signature covers the protocol, the signer's role, both nonces and the client's identity, so
// it is of no use on another connection or in the other direction. The client signs first, so the
// server never gives a signature to a stranger.
#pragma once

#include <unistd.h>

#include <isomem/support/error.hpp>
#include <isomem/support/signature.hpp>
#include <optional>

namespace isomem::support {

template <class Value>
Value random_value() {
  Value value;
  if (::getentropy(&value, sizeof value) != 0) throw system_error("getentropy");
  return value;
}

// One end's state on one connection. The caller sends and receives the messages.
template <uint64_t kProtocol, class Identity, class Verdict>
class Handshake {
 public:
  using Nonce = std::array<uint8_t, 16>;

  struct Challenge {
    uint64_t protocol;
    Nonce nonce;
  };
  struct Hello {
    Identity identity;
    Nonce nonce;
    Signature signature;
  };
  struct Reply {
    Verdict verdict;
    Signature signature;
  };

  // The server's first step.
  Challenge make_challenge() {
    server_nonce_ = random_value<Nonce>();
    return {kProtocol, server_nonce_};
  }

  // The client's first step. Returns nothing if the server speaks another protocol.
  std::optional<Hello> make_hello(const SigningKey& key, const Challenge& challenge,
                                  const Identity& identity) {
    if (challenge.protocol != kProtocol) return std::nullopt;
    server_nonce_ = challenge.nonce;
    client_nonce_ = random_value<Nonce>();
    identity_ = identity;
    return Hello{identity, client_nonce_, sign_record(key, transcript(Role::kClient, {}))};
  }

  // The server's second step. It must then check that the identity is one that it expects.
  bool verify(const SigningKey& key, const Hello& hello) {
    client_nonce_ = hello.nonce;
    identity_ = hello.identity;
    return is_signed(key, transcript(Role::kClient, {}), hello.signature);
  }

  // The server's last step, only for a hello that it has verified.
  Reply make_reply(const SigningKey& key, const Verdict& verdict) const {
    return {verdict, sign_record(key, transcript(Role::kServer, verdict))};
  }

  // The client's last step.
  bool verify(const SigningKey& key, const Reply& reply) const {
    return is_signed(key, transcript(Role::kServer, reply.verdict), reply.signature);
  }

 private:
  enum class Role : uint64_t { kClient = 1, kServer };

  struct Transcript {
    uint64_t protocol;
    Role signer;
    Nonce server_nonce;
    Nonce client_nonce;
    Identity identity;
    Verdict verdict;
  };

  Transcript transcript(Role signer, const Verdict& verdict) const {
    return {kProtocol, signer, server_nonce_, client_nonce_, identity_, verdict};
  }

  Nonce server_nonce_{};
  Nonce client_nonce_{};
  Identity identity_{};
};

}  // namespace isomem::support
