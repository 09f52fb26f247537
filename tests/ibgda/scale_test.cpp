// One PE of a large job, with the real component and plugin. Every peer seems to have sent the same
// records as this PE, so all connections lead back to its own software NIC. It prints the figures
// of the performance page, and checks those that are not times.
#include <numeric>

#include "job.hpp"

namespace ibgda_test {
namespace {

struct MirroredWorld {
  explicit MirroredWorld(int32_t count) : pes(count) {
    std::iota(pes.begin(), pes.end(), 0);
    group = {sizeof group, this, 0, count, pes.data(), gather};
  }

  static isomem_status gather(void* context, const void* mine, void* all, size_t bytes,
                              isomem_error* error) {
    auto& self = *static_cast<MirroredWorld*>(context);
    self.gathered_bytes += bytes;
    return support::to_status(error, [&] {
      for (const int32_t pe : self.pes)
        std::memcpy(static_cast<char*>(all) + pe * bytes, mine, bytes);
    });
  }

  std::vector<int32_t> pes;
  isomem_group group{};
  size_t gathered_bytes = 0;  // From each PE.
};

double milliseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void measure(int32_t pes) {
  constexpr int kPeers = 64;
  const Options options{.pes = pes, .depth = "1024", .is_eager = false};
  Job job({.pes = 1});
  isomem::testing::ThreadJob(1, settings_of(options)).run([&](isomem_job own) {
    MirroredWorld world(pes);
    own.world = &world.group;
    std::optional<Pe> pe;
    const double init_ms = milliseconds_of([&] {
      pe.emplace(job, own, options);
      const isomem_region region = pe->regions()[0];
      const std::vector addresses(pes, reinterpret_cast<uint64_t>(region.address));
      if (pe->ibgda) pe->ibgda->attach(pe->world, region, addresses.data());
    });
    ASSERT_TRUE(pe->ibgda);
    const size_t pinned = pe->pinned_bytes;
    const size_t on_gpu = pe->gpu_bytes;
    EXPECT_LE(world.gathered_bytes, 56U);
    EXPECT_LE(controls.live_objects, 40);
    EXPECT_LE(pinned, 2U << 20);
    EXPECT_LE(on_gpu, 20000 + 40 * size_t(pes));

    const uint32_t row = core::group_number() % 2;
    const auto peer = [&](int number) { return 1 + number * ((pes - 1) / kPeers); };
    const double connect_ms = milliseconds_of([&] {
      for (int number = 0; number < kPeers; ++number) {
        pe->submit(pe->atomic(ISOMEM_ATOMIC_ADD, 8, 0, 1, 0, peer(number)));
      }
      await([&] { return pe->qp(row, peer(kPeers - 1)) != nullptr; });
    });
    const auto steps_of_quiet = [&](int peers) {
      for (int number = 0; number < peers; ++number) {
        await([&] { return pe->qp(row, peer(number)) != nullptr; });
        pe->put_word(8, 1, peer(number));
      }
      pe->steps = 0;
      pe->quiet();
      return pe->steps.load();
    };
    EXPECT_GT(steps_of_quiet(kPeers), uint64_t{kPeers});
    steps_of_quiet(1);  // It finds the other QPs idle.
    const uint64_t steps = steps_of_quiet(1);
    EXPECT_LE(steps, 24U);
    EXPECT_EQ(*pe->at<uint64_t>(0), uint64_t{kPeers});
    fmt::print(
        "{} PEs: init gathers {} bytes a PE, takes {:.0f} ms, pins {} KiB and takes {} KiB of "
        "GPU memory; first atomics to {} peers take {:.0f} ms; a quiet of one put takes {} steps\n",
        pes, world.gathered_bytes, init_ms, pinned >> 10, on_gpu >> 10, kPeers, connect_ms, steps);
  });
}

TEST(Scale, APePaysForThePeersThatItUses) {
  for (const int32_t pes : {256, 1024, 16384}) measure(pes);
}

}  // namespace
}  // namespace ibgda_test
