// Gives the same bytes to everything that reads an id or a rendezvous connection.
#include "rendezvous.cpp"

#include <isomem/plugin/bootstrap/door.hpp>
#include <isomem/plugin/bootstrap/hub.hpp>
#include <isomem/plugin/bootstrap/spoke.hpp>

namespace isomem::bootstrap {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

template <class Message>
Message read_as(std::string_view input) {
  Message message{};
  input.copy(reinterpret_cast<char*>(&message), sizeof message);
  return message;
}

// Any one changed byte changes it.
void sum_as_signature(void*, const void* key, size_t key_bytes, const void* message, size_t bytes,
                      uint8_t* signature) {
  std::memcpy(signature, key, std::min<size_t>(key_bytes, ISOMEM_SIGNATURE_BYTES));
  for (size_t at = 0; at < bytes; ++at) {
    signature[at % ISOMEM_SIGNATURE_BYTES] += static_cast<const uint8_t*>(message)[at];
  }
}

void fuzz_id(std::string_view input) {
  const auto bytes = read_as<std::array<char, ISOMEM_UNIQUE_ID_BYTES>>(input);
  try {
    const uint16_t version = parse_unique_id(bytes.data()).venue.address.version;
    require(version == 4 || version == 6);
  } catch (const support::Error& failure) {
    require(failure.status() == ISOMEM_ERROR_INVALID_VALUE);
  }
}

void fuzz_handshake(std::string_view input) {
  const Prover prover(sum_as_signature, {1});
  const Challenge challenge{kProtocol, {2}};
  Hello hello = prover.prove(read_as<Hello>(input), challenge);
  const bool possible = hello.rank >= 0 && hello.rank < hello.count && hello.count <= kMaxPes;
  require(prover.accepts(hello, challenge) == possible);
  require(!prover.accepts(hello, Challenge{kProtocol, {3}}));
  require(!Prover(sum_as_signature, {4}).accepts(hello, challenge));
  reinterpret_cast<uint8_t*>(&hello)[input.size() % sizeof hello] ^= 1;
  require(!prover.accepts(hello, challenge));
}

// A connection on which `input` arrives, and then the end. `far_end` takes the answers.
Descriptor delivering(std::string_view input, Descriptor& far_end) {
  auto ends = socket_pair();
  ::send(ends.first.get(), input.data(), input.size(), MSG_DONTWAIT);
  ::shutdown(ends.first.get(), SHUT_WR);
  far_end = std::move(ends.first);
  return std::move(ends.second);
}

void fuzz_hub(std::string_view input) {
  Hub hub(2);
  std::array<Descriptor, 2> far_ends;
  hub.admit(0, delivering(*encode({Kind::kRecord}, "ab"), far_ends[0]), true);
  hub.admit(1, delivering(input, far_ends[1]));
  hub.serve();
  hub.serve();
  require(hub.is_over());
}

void fuzz_spoke(std::string_view input) {
  const isomem_services services{
      .log = [](void*, int, const char*, const char*) {},
      .setting = [](void*, const char*) -> const char* { return nullptr; }};
  Descriptor far_end;
  Spoke spoke(delivering(input, far_end), 0, 2, "the hub", Patience(services));
  std::vector<char> all(2);
  try {
    spoke.allgather("a", all.data(), 1);
  } catch (const support::Error& failure) {
    require(failure.status() != ISOMEM_OK);
  }
  for (isomem_job_event event; (event = spoke.poll()).kind != ISOMEM_JOB_EVENT_NONE;) {
    require(event.pe == 1);
  }
}

}  // namespace
}  // namespace isomem::bootstrap

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace isomem::bootstrap;
  for (const auto fuzz : {fuzz_id, fuzz_handshake, fuzz_hub, fuzz_spoke}) fuzz({data, size});
  return 0;
}
