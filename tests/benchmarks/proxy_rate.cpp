// Times the way of a kernel's requests through the ring and the proxy thread, with no network.
#include "discard_transport.hpp"
#include "gpu_fixture.hpp"

namespace isomem::proxy::test {
namespace {

template <class Body>
double seconds_of(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  check(cudaDeviceSynchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class GpuSpeed : public ProxyOnGpu {
 protected:
  GpuSpeed() { timeout_ *= 10; }

  static constexpr Flood kFlood{32, 256, 512, 1, 32768, true};
  static constexpr uint64_t kPuts = uint64_t{kFlood.blocks} * kFlood.threads * kFlood.puts_each;

  // The best of three, in millions of requests a second.
  template <class Run>
  static double rate_of(const char* what, Run run) {
    double best = 0;
    for (int trial = 0; trial < 3; ++trial) best = std::max(best, kPuts / seconds_of(run) / 1e6);
    std::printf("%-46s %7.1f M/s\n", what, best);
    return best;
  }

  template <uint64_t kCapabilities>
  double rate_into_discard(const char* what, uint32_t stride_words) {
    using Discard = DiscardTransport<kCapabilities>;
    start(Discard::plugin());
    Flood flood = kFlood;
    flood.stride_words = stride_words;
    Discard::bytes_discarded = 0;
    const double rate = rate_of(what, [&] { launch_flood(states_[0], flood); });
    cluster_.reset();
    EXPECT_GE(Discard::bytes_discarded, 2.9 * kPuts * sizeof(uint64_t));
    return rate;
  }
};

TEST_F(GpuSpeed, FiftyMillionPutsASecondReachATransport) {
  {
    const isomem_services unused{};
    const std::unique_ptr<Device> device = open_cuda_device(context_, unused);
    RingReader reader(*device);
    const isomem_state* state = upload({.abi_version = 1, .ring = reader.device_half()});
    rate_of("floor: the ring alone", [&] {
      Flood flood = kFlood;
      flood.flushes = false;
      launch_flood(state, flood);
      const uint64_t end = reader.taken() + kPuts;
      while (reader.taken() < end && core::load_relaxed(&report_queue_->abort) == 0) {
        ValueRun run;
        reader.take_run(run);
        reader.release_slots();
      }
    });
  }
  constexpr uint64_t kNic = kLikeNic | ISOMEM_TRANSPORT_DEVICE_MEMORY;
  EXPECT_GE(rate_into_discard<kLikeTcp>("in messages, adjacent words", 1), 50);
  EXPECT_GE(rate_into_discard<kLikeTcp>("in messages, scattered words", 3), 50);
  EXPECT_GE(rate_into_discard<kNic>("as a NIC's puts, adjacent words", 1), 50);
  EXPECT_GE(rate_into_discard<kNic>("as a NIC's puts, scattered words", 3), 50);
}

TEST_F(GpuSpeed, AQuietWithNothingOutstandingBeatsATripToTheProxy) {
  start(DiscardTransport<kLikeTcp>::plugin());
  const auto time = [&](const char* what, const isomem_request& request) {
    constexpr uint32_t kTimes = 10000;
    launch_repeated(states_[0], request, 1);
    const double each = seconds_of([&] { launch_repeated(states_[0], request, kTimes); }) / kTimes;
    std::printf("%-46s %7.2f us\n", what, each * 1e6);
    return each;
  };
  const uint64_t word = address_of(pe(0).heap);
  const double quiet =
      time("one thread: quiet, nothing outstanding", core::ordering_request(ISOMEM_REQUEST_QUIET));
  time("one thread: fetch-add by the copy engine",
       {ISOMEM_REQUEST_ATOMIC, kBlocking, 8, ISOMEM_ATOMIC_ADD, 0, word, 1});
  time("one thread: put of a value", {ISOMEM_REQUEST_PUT_VALUE, 0, 8, 0, 1, word});
  EXPECT_LT(2 * quiet, time("one thread: to the proxy and back",
                            core::ordering_request(ISOMEM_REQUEST_FLUSH)));
}

TEST_F(GpuSpeed, RoundTripOfAPayloadAndItsFlag) {
  constexpr uint32_t kRounds = 40;
  start();
  auto* faults = on_gpu<uint64_t>(1);
  for (const uint32_t words : {3, 1000, 20000}) {
    for (const int32_t rank : {0, 1}) check(cudaMemset(first_word(rank), 0, sizeof(uint64_t)));
    const double seconds =
        seconds_of([&] { launch_ping_pong(states_[0], states_[1], words, kRounds, faults); });
    std::printf("round trip of %5u words: %7.1f us\n", words, seconds / kRounds * 1e6);
    EXPECT_EQ(read(faults), 0) << words << " words";
  }
}

}  // namespace
}  // namespace isomem::proxy::test

int main(int argc, char** argv) {
  return isomem::proxy::test::run_tests_if_there_is_a_gpu(argc, argv);
}
