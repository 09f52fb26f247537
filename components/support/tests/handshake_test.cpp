// What the handshake accepts, and that a signature is of no use anywhere but where it was made.
#include <gtest/gtest.h>

#include <isomem/support/handshake.hpp>
#include <isomem/testing/thread_job.hpp>

namespace isomem::support {
namespace {

using TestHandshake = Handshake<1, uint64_t, uint64_t>;

// A server that has sent its challenge, and a client that has answered it.
class Handshakes : public ::testing::Test {
 protected:
  Handshakes() {
    threads.run([this](const isomem_job& only) { job = only; });
    other_job = job;
    other_job.secret[ISOMEM_SECRET_BYTES - 1] ^= 1;
    hello = client.make_hello(job, challenge, 7).value();
  }

  testing::ThreadJob threads{1};
  isomem_job job{};
  isomem_job other_job{};
  TestHandshake server;
  TestHandshake client;
  TestHandshake::Challenge challenge = server.make_challenge();
  TestHandshake::Hello hello{};
};

template <class Message>
Message with_byte_changed(Message message, size_t index) {
  reinterpret_cast<uint8_t*>(&message)[index] ^= 1;
  return message;
}

TEST_F(Handshakes, EachEndNeedsTheSecret) {
  EXPECT_FALSE(server.verify(other_job, hello));
  EXPECT_TRUE(server.verify(job, hello));
  EXPECT_FALSE(client.verify(job, server.make_reply(other_job, 3)));
  EXPECT_TRUE(client.verify(job, server.make_reply(job, 3)));
}

TEST_F(Handshakes, NoByteOfAMessageCanBeChanged) {
  for (size_t index = 0; index < sizeof hello; ++index) {
    EXPECT_FALSE(server.verify(job, with_byte_changed(hello, index))) << index;
  }
  ASSERT_TRUE(server.verify(job, hello));
  const TestHandshake::Reply reply = server.make_reply(job, 3);
  for (size_t index = 0; index < sizeof reply; ++index) {
    EXPECT_FALSE(client.verify(job, with_byte_changed(reply, index))) << index;
  }
}

TEST_F(Handshakes, NoMessageCanBeReplayed) {
  TestHandshake later_server;
  later_server.make_challenge();
  EXPECT_FALSE(later_server.verify(job, hello));

  ASSERT_TRUE(server.verify(job, hello));
  TestHandshake later_client;
  later_client.make_hello(job, challenge, 7);
  EXPECT_FALSE(later_client.verify(job, server.make_reply(job, 3)));
}

TEST_F(Handshakes, AClientsSignatureIsNoServers) {
  EXPECT_FALSE(client.verify(job, TestHandshake::Reply{0, hello.signature}));
}

TEST_F(Handshakes, ProtocolsDoNotMix) {
  Handshake<2, uint64_t, uint64_t> other;
  EXPECT_FALSE(other.make_hello(job, {challenge.protocol, challenge.nonce}, 7).has_value());
  const auto relayed = other.make_hello(job, {2, challenge.nonce}, 7).value();
  EXPECT_FALSE(server.verify(job, TestHandshake::Hello{7, relayed.nonce, relayed.signature}));
}

}  // namespace
}  // namespace isomem::support
