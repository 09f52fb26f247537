#include "rendezvous.hpp"

#include <isomem/plugin/bootstrap/descriptor.hpp>
#include <isomem/plugin/bootstrap/words.hpp>

#include <sys/random.h>

#include <cstring>

namespace isomem::bootstrap {
namespace {

// Takes as long wherever the first difference is.
bool same_proof(const Proof& one, const Proof& other) {
  unsigned difference = 0;
  for (size_t index = 0; index < one.size(); ++index) difference |= one[index] ^ other[index];
  return difference == 0;
}

}  // namespace

void fill_randomly(void* data, size_t bytes) { checked(::getentropy(data, bytes), "getentropy"); }

UniqueId parse_unique_id(const void* bytes) {
  UniqueId id;
  std::memcpy(&id, bytes, sizeof id);
  const Address& address = id.venue.address;
  if (id.protocol != kProtocol || (address.version != 4 && address.version != 6)) {
    throw support::Error(
        ISOMEM_ERROR_INVALID_VALUE,
        "the unique id is not one that nvshmemx_get_uniqueid made: make it on one PE, "
        "and send all of its bytes to the others before init");
  }
  return id;
}

std::string describe_clash(Answer answer, const Hello& hello, int32_t count) {
  if (answer == Answer::kRankTaken) return "two processes both claim to be " + name_pe(hello.rank);
  return name_pe(hello.rank) + " says that the job has " + std::to_string(hello.count) +
         " PEs, but another PE said " + std::to_string(count);
}

// The two messages differ in length, so a proof of one is never a proof of the other.
template <class Message>
Proof Prover::proof_of(const Message& message, const Nonce& nonce) const {
  static_assert(std::has_unique_object_representations_v<Message>, "padding would be signed");
  std::string text(reinterpret_cast<const char*>(&message), offsetof(Message, proof));
  text.append(nonce.begin(), nonce.end());
  Proof proof;
  sign_(nullptr, secret_.data(), secret_.size(), text.data(), text.size(), proof.data());
  return proof;
}

Hello Prover::prove(Hello hello, const Challenge& challenge) const {
  hello.proof = proof_of(hello, challenge.nonce);
  return hello;
}

Welcome Prover::prove(Welcome welcome, const Hello& hello) const {
  welcome.proof = proof_of(welcome, hello.nonce);
  return welcome;
}

bool Prover::accepts(const Hello& hello, const Challenge& challenge) const {
  return same_proof(hello.proof, proof_of(hello, challenge.nonce)) && hello.rank >= 0 &&
         hello.rank < hello.count && hello.count <= kMaxPes;
}

bool Prover::accepts(const Welcome& welcome, const Hello& hello) const {
  return same_proof(welcome.proof, proof_of(welcome, hello.nonce));
}

}  // namespace isomem::bootstrap
