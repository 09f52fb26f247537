// Tests the exchange of descriptors, also with unauthenticated senders and peers that exit.
#include <sys/mman.h>

#include <isomem/testing/thread_job.hpp>
#include <random>

#include "footprint.hpp"
#include "mapping/descriptor_exchange.hpp"
#include "test_heap.hpp"

namespace isomem::heap {
namespace {

// The size identifies the file.
Descriptor file_of_size(int bytes) {
  Descriptor file(memfd_create("exchange-test", MFD_CLOEXEC));
  EXPECT_EQ(ftruncate(file.get(), bytes), 0);
  return file;
}

std::vector<DescriptorExchange::Peer> exchange_names(const isomem_group& world,
                                                     const DatagramSocket::Name& mine) {
  std::vector<DescriptorExchange::Peer> peers;
  const std::vector<DatagramSocket::Name> names = support::allgather(world, mine);
  for (int32_t pe = 0; pe < world.count; ++pe) {
    if (pe != world.rank) peers.push_back({pe, names[pe]});
  }
  return peers;
}

void expect_exchange(DescriptorExchange& exchange,
                     const std::vector<DescriptorExchange::Peer>& peers, int32_t me) {
  size_t received = 0;
  exchange.run(peers, file_of_size(me + 1), [&](int32_t pe, const Descriptor& theirs) {
    EXPECT_EQ(lseek(theirs.get(), 0, SEEK_END), pe + 1);
    ++received;
  });
  EXPECT_EQ(received, peers.size());
}

// Sends junk of any length, and unsigned requests and grants that claim to come from `pretended`.
void send_forgeries(DatagramSocket& stranger, const DatagramSocket::Name& target,
                    const DatagramSocket::Name& pretended, std::mt19937& random) {
  constexpr size_t kMessageBytes = 1 + sizeof pretended + ISOMEM_SIGNATURE_BYTES;
  uint8_t junk[200];
  for (uint8_t& byte : junk) byte = static_cast<uint8_t>(random());
  junk[0] = 1 + random() % 2;
  std::copy(pretended.begin(), pretended.end(), junk + 1);
  stranger.send(target, junk, random() % 2 == 0 ? kMessageBytes : random() % sizeof junk,
                file_of_size(1000));
}

TEST(DescriptorExchange, UnauthenticatedSendersGetNothingAndChangeNothing) {
  const Footprint before = Footprint::now();
  testing::ThreadJob(3).run([](const isomem_job& job) {
    DescriptorExchange exchange(job);
    const auto peers = exchange_names(*job.world, exchange.name());
    DatagramSocket stranger;
    std::mt19937 random(job.world->rank);
    const auto send_junk = [&] {
      send_forgeries(stranger, exchange.name(), peers[0].name, random);
    };
    for (int datagram = 0; datagram < 600; ++datagram) send_junk();  // The queue starts full.
    barrier(*job.world);
    {
      const std::jthread flood([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::yield()) send_junk();
      });
      expect_exchange(exchange, peers, job.world->rank);
    }
    char reply = 0;
    EXPECT_FALSE(stranger.receive(&reply, 1).has_value());
  });
  EXPECT_EQ(Footprint::now(), before);
}

TEST(DescriptorExchange, APeerWithoutTheSecretIsNeverAnswered) {
  testing::ThreadJob(2).run([](const isomem_job& job) {
    if (job.world->rank == 0) {
      DescriptorExchange exchange(job);
      const auto peers = exchange_names(*job.world, exchange.name());
      expect_error(failure_of([&] { expect_exchange(exchange, peers, 0); }),
                   ISOMEM_ERROR_PEER_FAILED, {"PE 1"});
      return;
    }
    // PE 1 knows the protocol, and has seen a real signature, which it sends back as its own.
    DatagramSocket impostor;
    const DatagramSocket::Name target = exchange_names(*job.world, impostor.name())[0].name;
    uint8_t message[1 + sizeof target + ISOMEM_SIGNATURE_BYTES];
    while (!impostor.receive(message, sizeof message)) impostor.wait(100);
    const auto* secret_end = job.secret + sizeof job.secret;
    EXPECT_EQ(std::search(message, std::end(message), job.secret, secret_end), std::end(message));
    std::copy(impostor.name().begin(), impostor.name().end(), message + 1);
    for (const uint8_t kind : {1, 2}) {
      message[0] = kind;
      EXPECT_EQ(impostor.send(target, message, sizeof message, file_of_size(1000)),
                DatagramSocket::Delivery::kDone);
    }
    impostor.wait(300);
    EXPECT_FALSE(impostor.receive(message, sizeof message).has_value());
  });
}

TEST(DescriptorExchange, APeerThatEndsIsAnErrorAndASlowOneIsNot) {
  for (const bool ends : {true, false}) {
    testing::ThreadJob(2).run([&](const isomem_job& job) {
      DescriptorExchange exchange(job);
      const auto peers = exchange_names(*job.world, exchange.name());
      if (job.world->rank == 1) {
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
        if (ends) return;
      }
      const support::Error error =
          failure_of([&] { expect_exchange(exchange, peers, job.world->rank); });
      expect_error(error, ends ? ISOMEM_ERROR_PEER_FAILED : ISOMEM_OK,
                   {ends ? "PE 1: it has ended" : ""});
    });
  }
}

}  // namespace
}  // namespace isomem::heap
