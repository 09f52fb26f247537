// shmem-info --self-test: moves data over every route of a job, and checks what arrives.
#include <fmt/core.h>
#include <nvshmem_host.h>
#include <isomem/support/cuda/availability.hpp>

#include <array>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "job.hpp"

#ifdef ISOMEM_WITH_CUDA
#include <isomem/support/cuda/device.hpp>
#endif

namespace isomem::info {
namespace {

using Words = std::vector<uint64_t>;

// In 64-bit words. The network sends these three sizes inline, batched and in bulk.
constexpr std::array<size_t, 3> kTestCounts = {1, 500, 300000};
constexpr size_t kMaxWords = kTestCounts.back();
constexpr int kSumOfAllPes = -1;

enum Route { kOwn, kMapped, kNetwork, kRoutes };
enum Check { kHostPut, kHostGet, kStreamPut, kStreamGet, kAtomic, kBroadcast, kSum, kChecks };

constexpr std::array<const char*, kRoutes> kRouteNames = {"to oneself", "mapped", "network"};
constexpr std::array<const char*, kChecks> kCheckNames = {
    "host put", "host get", "stream put with signal", "stream get", "atomic", "broadcast", "sum"};

// Selects a GPU by the PE's rank in its node, if there are any.
void choose_gpu() {
#ifdef ISOMEM_WITH_CUDA
  int gpus = 0;
  try {
    ISOMEM_CU(cuInit, 0);
    gpus = support::CudaDevice::count();
  } catch (const support::Error&) {
    return;  // The test then runs on the CPU, and the report says so.
  }
  if (gpus == 0) return;
  const int ordinal = nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus;
  support::CudaDevice::from_ordinal(ordinal).make_primary_context_current();
#endif
}

class SelfTest {
 public:
  SelfTest() {
    if (source_ == nullptr) throw std::runtime_error("the self-test's buffers do not fit the heap");
  }

  void test_pairs(int distance) {
    const int next = (me_ + distance) % pes_;
    const int previous = (me_ + pes_ - distance) % pes_;
    for (const size_t count : kTestCounts) {
      step(kHostPut, previous, count, [&] { nvshmem_uint64_put(dest_, source_, count, next); });
      step(kHostGet, next, count, [&] { nvshmem_uint64_get(dest_, source_, count, next); });
      step(kStreamPut, previous, count, [&] {
        nvshmemx_uint64_put_signal_on_stream(dest_, source_, count, signal_, round_,
                                             NVSHMEM_SIGNAL_SET, next, nullptr);
        nvshmemx_signal_wait_until_on_stream(signal_, NVSHMEM_CMP_EQ, round_, nullptr);
      });
      step(kStreamGet, next, count,
           [&] { nvshmemx_uint64_get_on_stream(dest_, source_, count, next, nullptr); });
    }
    const uint64_t before = nvshmem_uint64_atomic_fetch_add(counter_, 1, next);
    record_result(kAtomic, route_to(next), next, before == adds_++);
    nvshmem_barrier_all();
  }

  void test_collectives() {
    for (const size_t count : kTestCounts) {
      step(kBroadcast, pes_ - 1, count, [&] {
        nvshmemx_uint64_broadcast_on_stream(NVSHMEM_TEAM_WORLD, dest_, source_, count, pes_ - 1,
                                            nullptr);
      });
      step(kSum, kSumOfAllPes, count, [&] {
        nvshmemx_uint64_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, dest_, source_, count, nullptr);
      });
    }
  }

  bool report(std::ostream& out) {
    nvshmem_putmem(source_, &tally_, sizeof tally_, me_);
    nvshmem_barrier_all();
    nvshmem_uint64_sum_reduce(NVSHMEM_TEAM_WORLD, dest_, source_, sizeof tally_ / sizeof *dest_);
    Tally all{};
    nvshmem_getmem(&all, dest_, sizeof all, me_);
    const bool passed = all.failures() == 0 && tally_.failures() == 0;
    if (me_ != 0) return passed;

    out << fmt::format(
        "Self-test of {} PEs; {} on PE 0's node, {} mapped by it\nStream calls ran on: {}\n"
        "Multicast on the world team: {}\n\n",
        pes_, nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE), nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED),
        support::has_current_context() ? "the GPU" : "the CPU",
        nvshmemx_mc_ptr(NVSHMEM_TEAM_WORLD, dest_) != nullptr ? "yes" : "no");
    for (int route = 0; route < kRoutes; ++route) {
      for (int check = 0; check < kChecks; ++check) {
        const Count& count = all.counts[route][check];
        if (count.made == 0) continue;
        out << fmt::format("  {:<12}{:<24}{} of {} passed{}\n", kRouteNames[route],
                           kCheckNames[check], count.made - count.failed, count.made,
                           count.failed == 0 ? "" : ": FAILED");
      }
    }
    out << (passed ? "\nAll checks passed.\n" : "\nSome checks FAILED.\n");
    return passed;
  }

 private:
  struct Count {
    uint64_t made;
    uint64_t failed;
  };
  struct Tally {
    Count counts[kRoutes][kChecks];
    uint64_t failures() const {
      uint64_t total = 0;
      for (const auto& row : counts) {
        for (const Count& count : row) total += count.failed;
      }
      return total;
    }
  };

  Route route_to(int pe) const {
    return pe == me_ ? kOwn : nvshmem_ptr(dest_, pe) != nullptr ? kMapped : kNetwork;
  }
  Route slowest_route() const {
    return nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) < pes_ ? kNetwork : pes_ > 1 ? kMapped : kOwn;
  }

  // The data that `pe` sends in this round. For kSumOfAllPes, it is the sum of all PEs' data.
  Words pattern(int pe, size_t count) const {
    const uint64_t weight = pe >= 0 ? pe + 1 : static_cast<uint64_t>(pes_) * (pes_ + 1) / 2;
    Words words(count);
    for (size_t at = 0; at < count; ++at) {
      words[at] = weight * (round_ << 32 | at) * 0x9e3779b97f4a7c15;
    }
    return words;
  }

  // Fills the source with new data, runs `work`, and checks that dest holds the data of `origin`.
  template <class Work>
  void step(Check check, int origin, size_t count, Work work) {
    ++round_;
    nvshmem_uint64_put(source_, pattern(me_, count).data(), count, me_);
    nvshmem_barrier_all();
    work();
    nvshmemx_uint64_g_on_stream(signal_, me_, nullptr);  // This synchronizes the stream.
    // A put's data must be visible once its signal is, so that check gets no barrier.
    if (check != kStreamPut) nvshmem_barrier_all();
    Words got(count);
    nvshmem_uint64_get(got.data(), dest_, count, me_);
    record_result(check, check >= kBroadcast ? slowest_route() : route_to(origin), origin,
                  got == pattern(origin, count));
    nvshmem_barrier_all();
  }

  void record_result(Check check, Route route, int peer, bool passed) {
    Count& count = tally_.counts[route][check];
    ++count.made;
    if (passed) return;
    ++count.failed;
    std::cerr << fmt::format("shmem-info: PE {}: {}{} ({}) gave wrong data\n", me_,
                             kCheckNames[check], peer >= 0 ? fmt::format(" with PE {}", peer) : "",
                             kRouteNames[route]);
  }

  int me_ = nvshmem_my_pe();
  int pes_ = nvshmem_n_pes();
  uint64_t* source_ = static_cast<uint64_t*>(nvshmem_calloc(2 * kMaxWords + 2, sizeof(uint64_t)));
  uint64_t* dest_ = source_ != nullptr ? source_ + kMaxWords : nullptr;
  uint64_t* signal_ = source_ != nullptr ? dest_ + kMaxWords : nullptr;
  uint64_t* counter_ = source_ != nullptr ? signal_ + 1 : nullptr;
  uint64_t round_ = 0;
  uint64_t adds_ = 0;
  Tally tally_{};
};

}  // namespace

bool run_self_test(std::ostream& out) {
  nvshmem_init();
  choose_gpu();
  SelfTest test;
  // Each PE is tested with the PEs that are these many ranks ahead: 0 to 16, then powers of two.
  for (int distance = 0; distance < nvshmem_n_pes(); distance += distance < 16 ? 1 : distance) {
    test.test_pairs(distance);
  }
  test.test_collectives();
  const bool passed = test.report(out);
  out.flush();
  nvshmem_finalize();
  return passed;
}

}  // namespace isomem::info
