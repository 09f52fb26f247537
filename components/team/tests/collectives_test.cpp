// Runs the schedules through core's interpreter, over a network that delays and reorders requests.
#include <gtest/gtest.h>

#include <barrier>
#include <isomem/core/collective/array_reducer.hpp>
#include <isomem/core/collective/collective.hpp>
#include <isomem/support/agreement.hpp>

#include "machine.hpp"

namespace isomem::team::test {
namespace {

using core::Kind;

// Threads that make a call together, as a block's do.
struct ThreadGroup {
  static constexpr uint32_t kWidth = 1;
  static constexpr size_t kPackedBytes = 256;
  std::barrier<>* barrier;
  uint32_t lane;
  uint32_t lanes;
  uint32_t rank() const { return lane; }
  uint32_t size() const { return lanes; }
  void sync() const { barrier->arrive_and_wait(); }
};

// Elements have three bytes, so that nothing is aligned by luck.
constexpr size_t kElement = 3;
constexpr size_t kGuard = 32;

void add_bytes(const void*, void* out, const void* a, const void* b, size_t count) {
  for (size_t at = 0; at < count * kElement; ++at) {
    static_cast<char*>(out)[at] =
        static_cast<char>(static_cast<const char*>(a)[at] + static_cast<const char*>(b)[at]);
  }
}

struct Triple {
  char bytes[kElement];
};

struct AddTriples {
  Triple operator()(Triple a, Triple b) const {
    add_bytes(nullptr, &a, &a, &b, 1);
    return a;
  }
};

enum class Placement { kApart, kSameStart, kOwnSlice, kPrivate };

struct Case {
  Kind kind;
  size_t bytes;
  int root;
  Placement placement;
  size_t skew;
  size_t round;
};

// Every block of every source is a different substring of these random bytes.
const std::string& noise() {
  static const std::string text = [] {
    std::minstd_rand random;
    std::string bytes(1 << 20, ' ');
    for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
    return bytes;
  }();
  return text;
}

std::string block(const Case& c, int member, int index) {
  return noise().substr((c.round * 7919 + member * 613 + index * 37) % 50000, c.bytes);
}

std::string expected_dest(const Case& c, const core::Collective& shape, const core::Team& team) {
  const int index = shape.source_is_sliced() ? team.rank : 0;
  if (shape.only_root_sends()) return block(c, c.root, index);
  std::string result = block(c, 0, index);
  for (int member = 1; member < team.size; ++member) {
    const std::string next = block(c, member, index);
    if (shape.reduces()) {
      add_bytes(nullptr, result.data(), result.data(), next.data(), c.bytes / kElement);
    } else {
      result += next;
    }
  }
  return result;
}

void call_collective(Pe& pe, const core::Team& team, const core::Collective& c, uint32_t lanes) {
  const auto run = [&](auto group, auto reducer) {
    if (!c.reduces())
      return core::run_collective({pe.state(), "test"}, group, team, c, core::NoReducer{});
    return core::run_collective({pe.state(), "test"}, group, team, c, reducer);
  };
  if (lanes == 1) {
    EXPECT_EQ(run(core::Thread{}, core::ArrayReducer{add_bytes, nullptr, kElement}), ISOMEM_OK);
    return;
  }
  std::barrier barrier(lanes);
  std::vector<std::jthread> threads(lanes);
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    threads[lane] = std::jthread(run, ThreadGroup{&barrier, lane, lanes},
                                 core::ElementReducer<Triple, AddTriples>{});
  }
}

// Fills the buffers just before the call and wipes them just after, with no barrier, so a peer that
// touches them too early or too late spoils a result.
void check_case(Pe& pe, const core::Team& team, const Case& test, uint32_t lanes) {
  core::Collective c{test.kind, test.root, pe.heap + kGuard + test.skew, nullptr, test.bytes};
  const size_t source_bytes = test.bytes * (c.source_is_sliced() ? team.size : 1);
  const size_t dest_bytes = test.bytes * (c.dest_is_sliced() ? team.size : 1);
  const size_t span = std::max(source_bytes, dest_bytes);
  char* const first = c.dest;
  char* source = first + span + 2 * kGuard;
  std::string private_memory(span, ' ');
  const bool narrows = c.source_is_sliced() && !c.dest_is_sliced();
  if (test.placement == Placement::kPrivate) {
    if (narrows) c.dest = private_memory.data();
    if (!narrows && !c.reduces()) source = private_memory.data();
  } else if (test.placement != Placement::kApart) {
    source = first;
    const bool own_slice = test.placement == Placement::kOwnSlice && source_bytes != dest_bytes;
    (narrows ? c.dest : source) += own_slice ? team.rank * test.bytes : 0;
  }
  std::memset(first - kGuard, '#', span + 2 * kGuard);
  for (size_t index = 0; c.sends(team.rank) && index * test.bytes < source_bytes; ++index) {
    block(test, team.rank, index).copy(source + index * test.bytes, test.bytes);
  }
  char* const dest = c.dest;
  c.source = c.sends(team.rank) ? source : nullptr;
  c.dest = c.receives(team.rank) ? dest : nullptr;
  call_collective(pe, team, c, lanes);

  const bool right =
      !c.receives(team.rank) || std::string(dest, dest_bytes) == expected_dest(test, c, team);
  const std::string guards =
      std::string(first - kGuard, kGuard) + std::string(first + span, kGuard);
  EXPECT_TRUE(right && guards == std::string(2 * kGuard, '#'))
      << "kind " << static_cast<int>(test.kind) << ", " << test.bytes << " bytes, root "
      << test.root << ", placement " << static_cast<int>(test.placement) << ", rank " << team.rank;
  std::memset(source, '?', source_bytes);
  std::memset(dest, '?', dest_bytes);
}

void check_team(Pe& pe, int32_t handle, uint32_t lanes) {
  const core::Team team = core::find_team(pe.state(), handle);
  ASSERT_TRUE(team.is_scheduled());
  std::minstd_rand shared(team.size);
  std::minstd_rand own(pe.rank + 1);
  size_t round = 0;
  for (const Kind kind : {Kind::kBroadcast, Kind::kReduce, Kind::kReduceScatter, Kind::kFcollect,
                          Kind::kAlltoall, Kind::kGather, Kind::kScatter}) {
    const isomem_plan& plan = core::plan_of(team, kind);
    const size_t most_staged = plan.staged_bytes / kElement;
    // More than one round's worth, or more than two pieces of a fetch.
    const size_t many = kind == Kind::kReduce ? 250000 : 1 + 210000 / kElement / team.size;
    for (const size_t count :
         {size_t{0}, size_t{1}, size_t{43}, most_staged, most_staged + 1, many}) {
      for (int turn = count == many ? 2 : 0; turn < 4; ++turn) {
        if (own() % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(own() % 300));
        const int root = static_cast<int>(shared() % team.size);
        const auto placement = static_cast<Placement>(count == many ? 3 - turn : turn);
        check_case(pe, team, {kind, count * kElement, root, placement, shared() % 17, ++round},
                   lanes);
      }
    }
  }
}

class Shapes : public ::testing::TestWithParam<std::vector<int32_t>> {};

TEST_P(Shapes, EveryCollectiveIsExactBackToBack) {
  Machine({.domains = GetParam(), .algorithm = ISOMEM_ALGORITHM_SCHEDULED}).run([](Pe& pe) {
    check_team(pe, ISOMEM_TEAM_WORLD, 1);
  });
}

TEST_P(Shapes, StridedAlltoallLeavesTheGapsAlone) {
  Machine({.domains = GetParam(), .algorithm = ISOMEM_ALGORITHM_SCHEDULED}).run([](Pe& pe) {
    const core::Team team = core::find_team(pe.state(), ISOMEM_TEAM_WORLD);
    auto* const words = reinterpret_cast<uint64_t*>(pe.heap);
    for (const size_t count : {size_t{1}, size_t{30000} / team.size}) {
      const size_t all = count * team.size;
      const auto value = [&](size_t from, size_t to, size_t at) {
        return (from * 100 + to) * all + at;
      };
      for (const bool in_place : {false, true}) {
        uint64_t* const source = in_place ? words : words + 2 * all;
        const ptrdiff_t stride = in_place ? 2 : 3;
        std::fill_n(words, 2 * all, 7);
        for (size_t at = 0; at < all; ++at)
          source[at * stride] = value(team.rank, at / count, at % count);
        call_collective(pe, team,
                        {Kind::kStridedAlltoall,
                         0,
                         pe.heap,
                         reinterpret_cast<char*>(source),
                         count * 8,
                         {16, stride * 8, 8}},
                        in_place ? 1 : 3);
        size_t wrong = 0;
        for (size_t at = 0; at < all; ++at) {
          wrong +=
              words[2 * at] != value(at / count, team.rank, at % count) || words[2 * at + 1] != 7;
        }
        EXPECT_EQ(wrong, 0U);
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Scheduled, Shapes,
                         ::testing::ValuesIn(std::vector<std::vector<int32_t>>{
                             {0},
                             {0, 0, 0},
                             {0, 1},
                             {0, 1, 2, 3, 4},
                             {0, 0, 1, 1, 2, 2},
                             {2, 0, 1, 0, 2, 1, 0, 2},
                             {0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0}}));

TEST(Scheduled, SeveralLanesOnTheGpusTablesOfAReversedTeam) {
  Machine({.domains = {0, 1, 1, 0, 0}, .has_gpu = true}).run([](Pe& pe) {
    check_team(pe, pe.split(ISOMEM_TEAM_WORLD, 4, -1, 5), 3);
  });
}

TEST(Scheduled, FloatSumsHaveTheSameBitsOnAllPesAndRuns) {
  Machine({{0, 1, 2, 0, 1, 2, 0}}).run([](Pe& pe) {
    const core::Team team = core::find_team(pe.state(), ISOMEM_TEAM_WORLD);
    for (const size_t count : {100, 20001}) {
      std::set<size_t> hashes;
      for (int run = 0; run < 3; ++run) {
        std::minstd_rand random(pe.rank + 1);
        std::generate_n(reinterpret_cast<float*>(pe.heap), count,
                        [&] { return 1e6F / static_cast<float>(random() % 100000 + 1); });
        core::run_collective({pe.state(), "test"}, core::Thread{}, team,
                             {Kind::kReduce, 0, pe.heap, pe.heap, count * sizeof(float)},
                             core::ElementReducer<float, std::plus<>>{});
        const size_t hash = std::hash<std::string_view>()({pe.heap, count * sizeof(float)});
        for (const size_t one : support::allgather(*isomem_teams_group(pe.teams, 0), hash)) {
          hashes.insert(one);
        }
      }
      EXPECT_EQ(hashes.size(), 1U);
    }
  });
}

TEST(Scheduled, ALargeReductionMovesNoMoreThanItMust) {
  Machine({{0, 0, 1, 1, 2, 2}}).run([](Pe& pe) {
    constexpr size_t kBytes = 6 * 16 * kElement * 1000;
    check_case(pe, core::find_team(pe.state(), 0), {Kind::kReduce, kBytes}, 1);
    // Two thirds of half the vector, once to reduce it and once to gather it.
    EXPECT_EQ(pe.network.bytes_moved(), 2 * (kBytes / 2) * 2 / 3);
  });
}

TEST(Scheduled, AnElementTooLargeForScratchIsAnError) {
  Machine({{0, 1}}).run([](Pe& pe) {
    constexpr size_t kHuge = 100000;
    EXPECT_THROW(
        core::run_collective({pe.state(), "test"}, core::Thread{}, core::find_team(pe.state(), 0),
                             {Kind::kReduceScatter, 0, pe.heap, pe.heap, kHuge},
                             core::ArrayReducer{add_bytes, nullptr, kHuge}),
        support::Error);
  });
}

TEST(Scheduled, ALongWaitNamesTheMemberAndEndsOnAbort) {
  Machine({{0, 1, 2}}).run([](Pe& pe) {
    const int32_t team = pe.split(ISOMEM_TEAM_WORLD, 2, -2, 2);
    if (pe.rank != 0) return;
    isomem_report report{};
    pe.on_long_wait = [&](const isomem_report& given) {
      report = given;
      pe.report_queue.abort = 1;
    };
    EXPECT_EQ(isomem_teams_release(pe.teams, team, &pe.error), ISOMEM_ERROR_PEER_FAILED);
    EXPECT_EQ(report.cause, ISOMEM_CAUSE_WAITING_MEMBER);
    EXPECT_EQ(report.values[0], team);
    EXPECT_EQ(report.values[1], 2);
  });
}

}  // namespace
}  // namespace isomem::team::test
