// Tests what reports say: the culprit of a stall, the names of addresses, and the state of a GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <future>
#include <isomem/core/rma/wait.hpp>
#include <random>

#include "failure_text.hpp"
#include "health/stalls/culprits.hpp"
#include "health/stalls/gpu_work.hpp"
#include "health/stalls/stall_report.hpp"
#include "test_waits.hpp"

namespace isomem::runtime {
namespace {

using Pes = std::vector<int32_t>;
using Replies = std::vector<WaitStatus>;

const AllocationRecords kNoAllocations;
const WaitStatus kBusy{"busy"};

WaitStatus waiting_for(int32_t pe, uint64_t call = 1) {
  return {.text = "waiting", .in_same_call = call == 1, .awaited_pe = pe, .traits = {call}};
}

WaitStatus waiting_until(int64_t wanted, int64_t offset = 0, int64_t seen = 0) {
  return {.text = "waiting", .traits = {9, 1, offset, core::kGreaterOrEqual, wanted, seen}};
}

std::string stall_text(const char* call, int32_t awaited, const Replies& statuses,
                       const std::optional<CudaSetup>& cuda = {}) {
  return describe_stall(wait_for_member(call, awaited), StallAction::kKeepWaiting, statuses,
                        kNoAllocations, cuda);
}

Pes culprits_of(const Replies& statuses) { return find_culprits(statuses, {}).pes; }

TEST(StallReport, BlamesThoseWhoAreNotInTheCall) {
  const Replies statuses{waiting_for(1), waiting_for(2), kBusy, kBusy, {"x"}};
  EXPECT_EQ(missing_members(wait_for_member("nvshmem_barrier", 1), statuses), (Pes{2, 3}));
  EXPECT_EQ(missing_members(wait_for_member("nvshmem_broadcastmem", 1), statuses), (Pes{2}));
  EXPECT_EQ(stall_text("nvshmem_barrier_all", 1, {waiting_for(1), waiting_for(2), {}, {}}),
            "stall: look first at PE 2, for which others wait. Here nvshmem_barrier_all has waited "
            "61 s on team 0 (NVSHMEM_TEAM_WORLD); missing: PE 2. It goes on waiting\n"
            "  PE 2: does not answer; it is stopped or cannot be reached\n"
            "  PE 0: waiting\n"
            "  PE 1: waiting\n"
            "  PE 3: does not answer; it is stopped or cannot be reached");
}

TEST(StallReport, StaysShortInTheLargestJobAndKeepsTheCulprit) {
  Replies statuses;
  for (int32_t pe = 0; pe < ISOMEM_MAX_PES; ++pe) statuses.push_back(waiting_for(pe + 1));
  statuses.back() = waiting_for(0);
  statuses[7777] = kBusy;
  const std::string text = stall_text("nvshmem_sync", 1, statuses);
  EXPECT_EQ(std::ranges::count(text, '\n'), 33);
  EXPECT_TRUE(text.starts_with("stall: look first at PE 7777,")) << text;
  EXPECT_TRUE(mentions(text, "It goes on waiting\n  PE 7777: busy\n"));
}

TEST(StallReport, SuspectsCudaOnlyWhereItCanBeTheCause) {
  const auto report = [&](const std::string& peer, const CudaSetup& cuda) {
    return stall_text("nvshmem_barrier_all", 1, {waiting_for(1), {peer}}, cuda);
  };
  EXPECT_FALSE(
      mentions(report("not waiting; its last call was nvshmemx_quiet_on_stream", {}), "CUDA"));

  const std::string lazy = report("in nvshmem_int_wait_until in a kernel for 61 s", {});
  EXPECT_TRUE(mentions(lazy, "CUDA_MODULE_LOADING=EAGER"));
  EXPECT_TRUE(mentions(lazy, "share 8 hardware"));
  EXPECT_FALSE(mentions(lazy, "MPS"));

  const std::string shared = report("in nvshmemx_barrier_on_stream for 61 s",
                                    {.loads_lazily = false, .shares_by_mps = true});
  EXPECT_FALSE(mentions(shared, "EAGER"));
  EXPECT_TRUE(mentions(shared, "share 2 hardware"));
  EXPECT_TRUE(mentions(shared, "nvshmemx_collective_launch_query_gridsize"));

  EXPECT_TRUE(mentions(stall_text("nvshmemx_barrier_on_stream", 1, {},
                                  CudaSetup{.shares_by_mps = true, .connections = "16"}),
                       "share 16 hardware"));
}

TEST(StallReport, GivesAKernelsBlockAndThread) {
  isomem_report report{.cause = ISOMEM_CAUSE_WAITING_MEMBER,
                       .values = {0, 2},
                       .call = "nvshmem_sync",
                       .block = {3, 1},
                       .thread = {17}};
  EXPECT_EQ(Wait(report, Waiter::kKernel, nullptr).describe(),
            "in nvshmem_sync in a kernel for 0 s, waiting for PE 2 in team 0 (block (3, 1, 0), "
            "thread 17)");
  EXPECT_FALSE(mentions(Wait(report, Waiter::kHost, nullptr).describe(), "block"));
}

TEST(Culprits, AreFoundAtTheEndOfAChainOfWaits) {
  EXPECT_EQ(culprits_of({waiting_for(1), waiting_for(3, 2), kBusy, kBusy}), Pes{3});
  EXPECT_EQ(culprits_of({waiting_for(1), waiting_for(2, 2), waiting_until(1)}), Pes{2});
  // PE 1 holds up the barrier, but itself needs a signal, which only PE 3 could still send.
  EXPECT_EQ(culprits_of({waiting_for(1), waiting_until(1), waiting_for(1), kBusy}), Pes{3});
}

TEST(Culprits, OfACycleAreThoseInTheRarerCall) {
  EXPECT_EQ(culprits_of({waiting_for(2), waiting_for(2), waiting_for(0, 2), kBusy}), Pes{2});
  EXPECT_EQ(culprits_of({waiting_for(1), waiting_for(0, 2), kBusy}), (Pes{0, 1}));
}

TEST(Culprits, AmongWaitsForValuesAreThoseThatDiffer) {
  const WaitStatus usual = waiting_until(5);
  EXPECT_EQ(culprits_of({usual, usual, waiting_for(0), usual}), Pes{2});
  EXPECT_EQ(culprits_of({usual, waiting_until(6), usual}), Pes{1});
  EXPECT_EQ(culprits_of({waiting_until(6), waiting_until(7), usual, waiting_until(8)}), Pes{2});
  EXPECT_EQ(culprits_of({usual, usual, waiting_until(5, 8)}), Pes{2});
  EXPECT_EQ(culprits_of({waiting_until(5, 0, 4), usual, usual}), Pes{0});
  EXPECT_EQ(culprits_of({usual, waiting_until(5, 8), waiting_until(5, 16)}), Pes{});
}

TEST(Culprits, AmongManyBusyPesAreThoseThatAreHeldUp) {
  const WaitStatus queued{.text = "queued", .has_queued_work = true};
  EXPECT_EQ(culprits_of({waiting_until(1), kBusy, queued, {}, kBusy}), (Pes{2, 3}));
  EXPECT_EQ(culprits_of({kBusy, waiting_until(1), kBusy}), Pes{1});
}

CallSite site_named(const char* text) {
  const isomem_call_site site{text};
  return CallSite(&site);
}

class Names : public ::testing::Test {
 protected:
  static constexpr int64_t kSpan = 1024;

  Names() {
    const std::array<int64_t, 3> offsets{ISOMEM_UNMAPPED, 0, kSpan};
    records_.set_heap({.n_pes = 3,
                       .heap_base = heap_.data(),
                       .heap_span = kSpan,
                       .heap_offsets = offsets.data()});
  }
  uint64_t at(uint64_t offset) const { return reinterpret_cast<uintptr_t>(heap_.data()) + offset; }

  std::array<char, kSpan> heap_{};
  AllocationRecords records_;
};

TEST_F(Names, GiveTheAllocationOfEachKindOfAddress) {
  records_.add(&heap_[16], 32, site_named("f at a\n.py:1"));
  records_.add(&heap_[64], 8, CallSite(nullptr));
  records_.free(&heap_[64], site_named("g"));
  const std::string first = "of allocation 1 (32 bytes, made in f at a\\x0a.py:1)";
  EXPECT_EQ(records_.name(at(20)), "offset 4 " + first);
  EXPECT_EQ(records_.name(at(48)), "offset 32 " + first + ", past its end");
  EXPECT_EQ(records_.name(at(kSpan + 16)), "offset 0 " + first + " in PE 2's heap");
  EXPECT_EQ(records_.name(at(64)), "offset 0 of allocation 2 (8 bytes; freed in g)");
  for (const uint64_t outside : {at(0), at(-1), at(2 * kSpan + 16), uint64_t{0}}) {
    EXPECT_EQ(records_.name(outside), "");
  }
  const std::string address = core::hexadecimal(at(20));
  EXPECT_EQ(records_.notes_on("0x, 0x10, (" + address + ") " + address + " heap offset 17"),
            "\n  " + address + " is offset 4 " + first + "\n  heap offset 17 is offset 1 " + first);
}

TEST_F(Names, AgreeWithAMapOfEveryByte) {
  std::array<HeapPlace, kSpan> live{};
  std::mt19937 random(5);
  for (uint64_t count = 0, step = 0; step < 300; ++step) {
    const uint64_t begin = random() % (kSpan - 64);
    const uint64_t end = begin + 1 + random() % 64;
    const auto is_taken = [](const HeapPlace& place) { return place.allocation != 0; };
    if (const HeapPlace hit = live[begin]; is_taken(hit)) {
      records_.free(&heap_[begin - hit.offset], CallSite(nullptr));
      std::ranges::replace(live, hit.allocation, HeapPlace{}, &HeapPlace::allocation);
    } else if (std::none_of(&live[begin], &live[end], is_taken)) {
      records_.add(&heap_[begin], end - begin, CallSite(nullptr));
      ++count;
      for (uint64_t byte = begin; byte < end; ++byte) live[byte] = {count, byte - begin};
    }
    for (uint64_t byte = step % 8; byte < kSpan; byte += 8) {
      if (!is_taken(live[byte])) continue;
      ASSERT_EQ(records_.locate(at(byte)).value_or(HeapPlace{}).name(), live[byte].name());
    }
  }
}

TEST(GpuWorkProbe, GivesUpOnALookThatIsStuckAndStartsNoSecond) {
  GpuWorkProbe probe;
  const auto text_at = [&](Clock::duration later) {
    return probe.status("f", kStart + later).value_or(WaitStatus{"none yet"}).text;
  };
  probe.start(false, kStart);
  EXPECT_EQ(text_at({}), "not waiting; its last call that could wait was f");

  std::promise<isomem_gpu_work> work;
  int looks = 0;
  probe.set([&](bool) { return ++looks, work.get_future().get(); });
  probe.start(false, kStart);
  EXPECT_EQ(text_at({}), "none yet");
  probe.start(false, kStart + GpuWorkProbe::kTimeout);
  EXPECT_TRUE(mentions(text_at(GpuWorkProbe::kTimeout), "holds up all others"));
  work.set_value({ISOMEM_GPU_WORK_NO_ROOM});
  while (text_at({}) == "none yet") std::this_thread::yield();
  EXPECT_TRUE(mentions(text_at({}), "any kernel that is queued there has not started"));
  EXPECT_EQ(looks, 1);
}

}  // namespace
}  // namespace isomem::runtime
