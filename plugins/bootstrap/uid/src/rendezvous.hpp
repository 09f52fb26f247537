// A unique id, and the handshake in which a PE and the id's host prove that both hold its secret.
//
//   host: Challenge     PE: Hello     host: Welcome     and then the hub's frames
#pragma once

#include <isomem/abi/bootstrap.h>

#include <array>
#include <optional>
#include <string>

namespace isomem::bootstrap {

inline constexpr uint64_t kProtocol = 0x31'6469'756f'7369;  // "isouid1", in memory.
inline constexpr int32_t kMaxPes = 1 << 20;

using Nonce = std::array<uint8_t, 16>;
using Proof = std::array<uint8_t, ISOMEM_SIGNATURE_BYTES>;
using Secret = std::array<uint8_t, ISOMEM_SECRET_BYTES>;
using Sign = decltype(isomem_services::sign);

struct Address {
  std::array<uint8_t, 16> ip;  // IPv4 takes the first four bytes.
  uint16_t port;
  uint16_t version;  // 4 or 6
  auto operator<=>(const Address&) const = default;
};

// The part of an id that may be shown.
struct Venue {
  Address address;
  uint16_t is_fixed;  // PE 0 listens there, from its open on. Otherwise the id's maker does.
  uint16_t is_wide;   // It listens on that port of all its addresses.
  uint64_t serial;    // One listener serves all of a process's ids.
};

struct UniqueId {
  uint64_t protocol;
  Venue venue;
  Secret secret;
};
static_assert(sizeof(UniqueId) <= ISOMEM_UNIQUE_ID_BYTES);

struct Challenge {
  uint64_t protocol;
  Nonce nonce;
};

struct Hello {
  uint64_t serial;
  int32_t rank;
  int32_t count;
  uint64_t is_host;
  Nonce nonce;
  Proof proof;  // Of the above and the challenge.
};

enum class Answer : uint32_t { kUnknown, kAdmitted, kRankTaken, kCountDiffers };

struct Welcome {
  Answer answer;
  int32_t count;  // Of the PEs that came before.
  Proof proof;    // Of the above and the hello; absent from kUnknown.
};

void fill_randomly(void* data, size_t bytes);

template <class Value>
Value random_value() {
  Value value;
  fill_randomly(&value, sizeof value);
  return value;
}

// Throws if the bytes are no id.
UniqueId parse_unique_id(const void* bytes);

// What is wrong with a job in which `hello` got `answer`.
std::string describe_clash(Answer answer, const Hello& hello, int32_t count);

class Prover {
 public:
  Prover(Sign sign, const Secret& secret) : sign_(sign), secret_(secret) {}

  Hello prove(Hello hello, const Challenge& challenge) const;
  Welcome prove(Welcome welcome, const Hello& hello) const;

  // A hello must also name a rank that a job can have.
  bool accepts(const Hello& hello, const Challenge& challenge) const;
  bool accepts(const Welcome& welcome, const Hello& hello) const;

 private:
  template <class Message>
  Proof proof_of(const Message& message, const Nonce& nonce) const;

  Sign sign_;
  Secret secret_;
};

}  // namespace isomem::bootstrap
