// Tests the exchange of descriptors, also with unauthenticated senders and peers that exit or stop.
#include <sys/mman.h>

#include <future>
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

// Collective. Returns every PE's socket name.
std::vector<DatagramSocket::Name> add_all_peers(DescriptorExchange& exchange,
                                                const isomem_group& world) {
  std::vector<DatagramSocket::Name> names = support::allgather(world, exchange.name());
  for (int32_t pe = 0; pe < world.count; ++pe) {
    if (pe != world.rank) exchange.add_peer(pe, names[pe]);
  }
  return names;
}

// Runs rounds with no allgather between them, so that a peer can leave.
void expect_exchange(DescriptorExchange& exchange, const isomem_group& world) {
  int32_t received = 0;
  const auto receive = [&](int32_t pe, const Descriptor& theirs) {
    EXPECT_EQ(lseek(theirs.get(), 0, SEEK_END), pe + 1);
    ++received;
  };
  while (!exchange.run_round(file_of_size(world.rank + 1), receive)) {
  }
  EXPECT_EQ(received, world.count - 1);
  barrier(world);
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
    const auto names = add_all_peers(exchange, *job.world);
    DatagramSocket stranger;
    std::mt19937 random(job.world->rank);
    const auto send_junk = [&] {
      send_forgeries(stranger, exchange.name(), names[job.world->rank == 0 ? 1 : 0], random);
    };
    for (int datagram = 0; datagram < 600; ++datagram) send_junk();  // The queue starts full.
    barrier(*job.world);
    {
      const std::jthread flood([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::yield()) send_junk();
      });
      expect_exchange(exchange, *job.world);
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
      add_all_peers(exchange, *job.world);
      expect_error(failure_of([&] { expect_exchange(exchange, *job.world); }),
                   ISOMEM_ERROR_PEER_FAILED, {"PE 1"});
      return;
    }
    // PE 1 knows the protocol, and has seen a real signature, which it sends back as its own.
    DatagramSocket impostor;
    const DatagramSocket::Name target = support::allgather(*job.world, impostor.name())[0];
    uint8_t message[1 + sizeof target + ISOMEM_SIGNATURE_BYTES];
    while (!impostor.receive(message, sizeof message)) impostor.wait(support::kNever);
    const auto* secret_end = job.secret + sizeof job.secret;
    EXPECT_EQ(std::search(message, std::end(message), job.secret, secret_end), std::end(message));
    std::copy(impostor.name().begin(), impostor.name().end(), message + 1);
    for (const uint8_t kind : {1, 2}) {
      message[0] = kind;
      EXPECT_EQ(impostor.send(target, message, sizeof message, file_of_size(1000)),
                DatagramSocket::Delivery::kDone);
    }
    impostor.wait(support::seconds_from_now(0.3));
    EXPECT_FALSE(impostor.receive(message, sizeof message).has_value());
  });
}

TEST(DescriptorExchange, APeerThatEndsIsAnErrorAndASlowOneIsNot) {
  for (const bool ends : {true, false}) {
    testing::ThreadJob(2).run([&](const isomem_job& job) {
      DescriptorExchange exchange(job);
      add_all_peers(exchange, *job.world);
      if (job.world->rank == 1) {
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
        if (ends) return;
      }
      const support::Error error = failure_of([&] { expect_exchange(exchange, *job.world); });
      expect_error(error, ends ? ISOMEM_ERROR_PEER_FAILED : ISOMEM_OK,
                   {ends ? "PE 1: it has ended" : ""});
    });
  }
}

// Makes PE 1 stand still at its first signature, which is inside the exchange, until PE 0 has gone
// from the exchange into an allgather.
class StopInsideExchange {
 public:
  StopInsideExchange(const isomem_job& real, std::promise<void>& resume)
      : job(real), real_(real), resume_(resume), services_(*real.services), world_(*real.world) {
    self_ = this;
    services_.sign = sign;
    world_.allgather = allgather;
    job.services = &services_;
    job.world = &world_;
  }

  isomem_job job;

 private:
  static void sign(void* context, const void* key, size_t key_bytes, const void* message,
                   size_t bytes, uint8_t* signature) {
    if (self_->signatures_++ == 0 && self_->world_.rank == 1) {
      EXPECT_EQ(self_->resume_.get_future().wait_for(std::chrono::seconds(30)),
                std::future_status::ready)
          << "PE 0 waits where no stall is reported";
    }
    self_->real_.services->sign(context, key, key_bytes, message, bytes, signature);
  }
  static isomem_status allgather(void* context, const void* mine, void* all, size_t bytes,
                                 isomem_error* error) {
    if (self_->world_.rank == 0 && self_->signatures_ > 0 &&
        !std::exchange(self_->resumed_, true)) {
      self_->resume_.set_value();
    }
    return self_->real_.world->allgather(context, mine, all, bytes, error);
  }

  static inline thread_local StopInsideExchange* self_ = nullptr;
  const isomem_job& real_;
  std::promise<void>& resume_;
  isomem_services services_;
  isomem_group world_;
  int signatures_ = 0;
  bool resumed_ = false;
};

// The allgather is what reports a stall and obeys NVSHMEM_TIMEOUT. PE 2 maps no peer, and must
// still take part in every round.
TEST(DescriptorExchange, AStoppedPeerIsAwaitedInTheAllgatherAndMayContinue) {
  std::promise<void> resume;
  testing::ThreadJob(3).run([&](const isomem_job& job) {
    constexpr int32_t kDomains[] = {0, 0, 1};
    StopInsideExchange stop(job, resume);
    TestHeap heap(stop.job, {.domains = kDomains});
    *heap.allocate(1) = static_cast<char>(job.world->rank + 1);
    barrier(*job.world);
    if (const int32_t peer = 1 - job.world->rank; peer >= 0) {
      EXPECT_EQ(*heap.at(0, peer), peer + 1);
    }
    barrier(*job.world);
  });
}

}  // namespace
}  // namespace isomem::heap
