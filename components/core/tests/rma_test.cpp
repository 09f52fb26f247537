// Messages, atomics and waits. Payloads are plain memory, so ThreadSanitizer sees a missing order.
#include <gtest/gtest.h>

#include <isomem/core/collective/handshake.hpp>
#include <isomem/core/rma/atomic.hpp>
#include <isomem/core/rma/rma.hpp>
#include <isomem/core/rma/wait.hpp>
#include <set>

#include "machine.hpp"

namespace isomem::core::tests {
namespace {

constexpr int kRingPes = 3;

uint64_t await(const Lane& lane, const uint64_t* word, uint64_t least) {
  return wait_for_one(lane.call, Conditions<uint64_t>{word, 1, nullptr, kGreaterOrEqual, least});
}

// The parameter says whether peers are in the window.
using Remote = testing::TestWithParam<bool>;
INSTANTIATE_TEST_SUITE_P(Threads, Remote, testing::Bool());

TEST_P(Remote, AFlagFollowsItsPayload) {
  Machine(kRingPes, ISOMEM_ALGORITHM_AUTO, GetParam()).run(3, 1, [](const Lane& lane) {
    const int next = (lane.pe + 1) % kRingPes;
    const int previous = (lane.pe + kRingPes - 1) % kRingPes;
    auto* const full = lane.heap<uint64_t>(0);
    auto* const freed = lane.heap<uint64_t>(8);
    for (uint64_t round = 1; round <= 24; ++round) {
      const auto message = [=](int pe) { return std::string(round * 16 + round % 5, round + pe); };
      const std::string outgoing = message(lane.pe);
      char* const inbox = lane.heap(64 + round % 5);
      const Transfer put{inbox, outgoing.data(), outgoing.size(), next, true, true};
      if (lane.block.rank() == 2) await(lane, freed, round - 1);
      if (round % 3 == 0) {
        put_with_signal(lane.call, lane.block, put, {full, round, kSignalSet});
      } else if (round % 3 == 1) {
        put_with_signal(lane.call, lane.block, put, {full, 1, kSignalAdd});
      } else {
        transfer(lane.call, lane.block, put);
        if (lane.block.rank() == 1) fence(lane.call);
        if (lane.block.rank() == 1) put_value(lane.call, full, round, next);
      }
      EXPECT_EQ(await(lane, full, round), round);
      EXPECT_EQ(std::string(inbox, outgoing.size()), message(previous));
      lane.block.sync();
      if (lane.block.rank() == 0) send_signal(lane.call, {freed, 1, kSignalAdd}, previous, true);
    }
  });
}

TEST_P(Remote, GetsAndStridedTransfersReachThePeer) {
  Machine(kRingPes, ISOMEM_ALGORITHM_AUTO, GetParam()).run(3, 1, [](const Lane& lane) {
    const int next = (lane.pe + 1) % kRingPes;
    auto* const own = lane.heap<uint16_t>();
    for (uint32_t at = lane.block.rank(); at < 100; at += 3) own[at] = lane.pe * 100 + at;
    lane.block.sync();
    handshake(lane.call, lane.block, lane.world(), 0);
    transfer(lane.call, lane.block, Transfer{own + 101, own, 200, next, false, true});
    transfer(lane.call, lane.block,
             StridedTransfer{{own + 300, own + 99, 2, next, false, true}, 2, -3, 20});
    for (int at = 0; at < 100; ++at) EXPECT_EQ(own[101 + at], next * 100 + at);
    for (int at = 0; at < 20; ++at) EXPECT_EQ(own[300 + 2 * at], next * 100 + 99 - 3 * at);
    EXPECT_EQ(get_value<uint16_t>(lane.call, own + 7, next), next * 100 + 7);
  });
}

TEST_P(Remote, AtomicsLoseNothing) {
  struct Shared {
    uint64_t tickets, guarded;
    uint32_t lock, ored, xored, anded = ~0U, sum;
    uint16_t half_sum;
    bool taken[300];
  };
  Machine machine(kRingPes, ISOMEM_ALGORITHM_AUTO, GetParam());
  Shared& all = *new (machine.state(0).heap_base) Shared{};
  machine.run(2, 1, [&](const Lane& lane) {
    const Call call = lane.call;
    Shared& own = *lane.heap<Shared>();
    const uint32_t bit = 1U << (lane.pe * 2 + lane.block.rank());
    atomic<ISOMEM_ATOMIC_OR, false>(call, &own.ored, bit | 64, 0U, 0);
    atomic<ISOMEM_ATOMIC_XOR, false>(call, &own.xored, bit | 64, 0U, 0);
    atomic<ISOMEM_ATOMIC_AND, false>(call, &own.anded, ~bit, 0U, 0);
    for (int turn = 0; turn < 50; ++turn) {
      all.taken[atomic<ISOMEM_ATOMIC_ADD, true, uint64_t>(call, &own.tickets, 1, 0, 0)] = true;
      atomic<ISOMEM_ATOMIC_FLOAT_ADD, false>(call, &own.sum, bit_cast<uint32_t>(0.5F), 0U, 0);
      atomic<ISOMEM_ATOMIC_FLOAT_ADD, false, uint16_t>(call, &own.half_sum, to_half(1).bits, 0, 0);
      while (atomic<ISOMEM_ATOMIC_COMPARE_SWAP, true>(call, &own.lock, bit, 0U, 0) != 0) {
        std::this_thread::yield();
      }
      const uint64_t before = all.guarded;
      dawdle();
      all.guarded = before + 1;
      EXPECT_EQ((atomic<ISOMEM_ATOMIC_SWAP, true>(call, &own.lock, 0U, 0U, 0)), bit);
    }
  });
  for (const bool taken : all.taken) ASSERT_TRUE(taken);
  EXPECT_EQ(all.guarded, 300U);
  EXPECT_EQ(all.ored, 127U);
  EXPECT_EQ(all.xored, 63U);
  EXPECT_EQ(all.anded, ~63U);
  EXPECT_EQ(bit_cast<float>(all.sum), 150);
  EXPECT_EQ(to_float(Half{all.half_sum}), 300);
}

TEST_P(Remote, BadOperandsAreRefused) {
  Machine machine(2, ISOMEM_ALGORITHM_AUTO, GetParam());
  const Call call = machine.call(0);
  char* const heap = call.state.heap_base;
  uint64_t outside = 0;
  const Transfer past_end{heap + Machine::kHeapBytes - 7, &outside, 8, 1, true, true};
  EXPECT_THROW(put_value(call, heap, 1U, 2), support::Error);
  EXPECT_THROW(put_value(call, heap, 1U, -1), support::Error);
  EXPECT_THROW(put_value(call, heap + 2, 1U, 1), support::Error);
  EXPECT_THROW(put_value(call, &outside, 1U, 1), support::Error);
  EXPECT_THROW(transfer(call, Thread(), past_end), support::Error);
  EXPECT_THROW(send_signal(call, {reinterpret_cast<uint64_t*>(heap), 1, 0}, 1, true),
               support::Error);
}

TEST(Waits, ComparisonsKeepTheirSign) {
  // For a variable below, at and above the value, by Comparison.
  const char* const expected[] = {"-y-", "y-y", "--y", "yy-", "y--", "-yy"};
  for (int comparison = kEqual; comparison <= kGreaterOrEqual; ++comparison) {
    for (int seen = -1; seen <= 1; ++seen) {
      EXPECT_EQ(holds(seen, comparison, 0), expected[comparison][seen + 1] == 'y');
    }
  }
}

TEST(Waits, SetsObeyTheirMask) {
  Machine machine(1);
  const Call call = machine.call(0);
  const int variables[] = {1, 0, 1, 1};
  const int first_out[] = {1, 0, 0, 0};
  const int all_out[] = {1, 1, 1, 1};
  Conditions<int> set{variables, 4, first_out, kEqual, 1};
  size_t indices[4] = {};
  EXPECT_FALSE(test_all(call, set));
  ASSERT_EQ(find_some(call, set, indices, true), 2U);
  EXPECT_EQ(indices[0] * 10 + indices[1], 23U);
  std::set<size_t> found;
  for (int turn = 0; turn < 4; ++turn) found.insert(find_any(call, set, true));
  EXPECT_EQ(found, (std::set<size_t>{2, 3}));

  set.mask = all_out;
  EXPECT_TRUE(test_all(call, set));
  EXPECT_EQ(find_any(call, set, true), kNoIndex);
  EXPECT_EQ(find_some(call, set, indices, true), 0U);
  EXPECT_TRUE(test_all(call, Conditions<int>{variables, 4, nullptr, kEqual, 9, variables}));
  set.comparison = kGreaterOrEqual + 1;
  EXPECT_THROW(test_all(call, set), support::Error);
}

TEST(Waits, EndWithTheJob) {
  Machine machine(1);
  machine.abort();
  const int never = 0;
  EXPECT_THROW(wait_for_all(machine.call(0), Conditions<int>{&never, 1, nullptr, kEqual, 1}),
               support::Error);
}

}  // namespace
}  // namespace isomem::core::tests
