// What tile calls leave in memory, on mapped, unmapped and mixed teams.
#include <cmath>

#include "member.hpp"

namespace isomem::tiles {
namespace {

// The members' groups have different numbers of lanes, which the API allows.
void check_random_cases(Pe& pe, int team, uint32_t first_seed, uint32_t seeds) {
  for (uint32_t seed = first_seed; seed < first_seed + seeds; ++seed) {
    Member member(pe, team, 1 + (seed + pe.rank) % 3);
    for (const Operation operation : kOperations)
      member.check(random_case(operation, member.size(), seed));
  }
}

void check_world(const Description& described, uint32_t first_seed, uint32_t seeds = 40) {
  Machine(described).run([&](Pe& pe) { check_random_cases(pe, 0, first_seed, seeds); });
}

TEST(Results, OnOnePe) { check_world(one_node(1), 0); }
TEST(Results, OnMappedMembers) { check_world(one_node(6), 100); }
TEST(Results, OnUnmappedMembers) { check_world({{0, 1, 2}}, 200); }
TEST(Results, OnMixedMembers) { check_world({{0, 1, 0, 1}}, 300); }

TEST(Results, OnMappedMembersWithASchedule) {
  check_world({.domains = {0, 0}, .algorithm = ISOMEM_ALGORITHM_SCHEDULED}, 400);
}

TEST(Results, OnTeamsWhoseRanksAreNotTheWorlds) {
  Machine({{0, 0, 1, 0, 1, 0}}).run([](Pe& pe) {
    check_random_cases(pe, pe.split(0, 4 + pe.rank % 2, -2, 3), 500, 20);
  });
}

// Unmapped members' tiles come through scratch, some 64 KiB of each at a time.
TEST(Results, OfTilesLargerThanTheScratch) {
  Machine({{0, 1, 0}}).run([](Pe& pe) {
    Member member(pe, 0, 2);
    uint32_t seed = 600;
    for (const Size size : {Size{40003, 1}, Size{136, 300}, Size{36000, 2}}) {
      for (const Operation operation :
           {Operation::kReduce, Operation::kRooted, Operation::kTwoShot}) {
        // A clipped tile may be small.
        while (random_case(operation, 3, ++seed, size).clips) continue;
        member.check(random_case(operation, 3, seed, size));
      }
    }
  });
}

// While a root still reduces through its scratch, the others begin a collective that writes there.
TEST(Results, OfATwoShotThatAnotherCollectiveFollows) {
  Machine({{0, 0, 1}}).run([](Pe& pe) {
    constexpr int kCount = 40000;
    constexpr int kOthers = 4000;
    auto* const source = reinterpret_cast<float*>(pe.heap);
    float* const dest = source + kCount;
    float* const others = dest + kCount;
    const View view{0, {kCount, 1}, {1, 1}};
    Member member(pe, 0, 1);
    for (int turn = 0; turn < 24; ++turn) {
      const int root = turn % 3;
      std::fill_n(source, kCount, pe.rank + root);
      std::fill_n(others, kOthers, 100);
      const core::TileArguments given{
          tile_of(view, source), tile_of(view, dest), {kCount, 1}, 0, sizeof(float)};
      EXPECT_EQ(member.make<float>(Operation::kTwoShot, given, root), "");
      core::run_collective(
          member.call(), core::Thread{}, core::find_team(pe.state(), 0),
          core::collective(core::Kind::kReduce, others, others, kOthers * sizeof(float)),
          core::ElementReducer<float, core::Sum>{});
      EXPECT_EQ(member.wait(Direction::kPush), "");
      EXPECT_EQ(std::count(dest, dest + kCount, 3 + 3 * root), kCount);
      EXPECT_EQ(std::count(others, others + kOthers, 300), kOthers);
    }
  });
}

// Reduces nine copies of each member's value, which takes both vector and scalar accesses.
template <class T, class Operator>
float reduce_values(Pe& pe, const std::vector<float>& values) {
  auto* const source = reinterpret_cast<T*>(pe.heap);
  T* const dest = source + 16;
  std::fill_n(source, 9, Conversion<T>::narrow(values[pe.rank]));
  const View view{0, {9, 1}, {1, 1}};
  const core::TileArguments given{tile_of(view, source), tile_of(view, dest), {9, 1}, 0, sizeof(T)};
  EXPECT_EQ((Member(pe, 0, 1).make<T, Operator>(Operation::kReduce, given, 0)), "");
  EXPECT_EQ(core::bit_cast<core::WordOf<T>>(dest[0]), core::bit_cast<core::WordOf<T>>(dest[8]));
  return Conversion<T>::widen(dest[0]);
}

TEST(Results, RoundOnceAndKeepSpecialValues) {
  using core::BFloat16, core::Half, core::Maximum, core::Minimum, core::Sum;
  Machine(one_node(3)).run([](Pe& pe) {
    EXPECT_EQ((reduce_values<Half, Sum>(pe, {2048, 1, 1})), 2050);
    EXPECT_EQ((reduce_values<Half, Sum>(pe, {60000, 60000, -60000})), 60000);
    EXPECT_EQ((reduce_values<BFloat16, Sum>(pe, {256, 1, 1})), 258);
    EXPECT_EQ((reduce_values<float, Sum>(pe, {0x1p24F, 1, 1})), 0x1p24F);
    EXPECT_TRUE(std::signbit(reduce_values<float, Sum>(pe, {-0.0F, -0.0F, -0.0F})));
    EXPECT_EQ((reduce_values<float, Minimum>(pe, {INFINITY, INFINITY, INFINITY})), INFINITY);
    EXPECT_EQ((reduce_values<Half, Maximum>(pe, {-INFINITY, -INFINITY, -INFINITY})), -INFINITY);
    EXPECT_TRUE(std::isnan(reduce_values<float, Minimum>(pe, {NAN, 1, 2})));
    EXPECT_TRUE(std::isnan(reduce_values<Half, Maximum>(pe, {1, NAN, 2})));
  });
}

// The model's multicast address is this far above each PE's own.
constexpr int64_t kMulticastOffset = int64_t{1} << 48;
const Machine* multicast_machine = nullptr;

void with_multicast(uint64_t limit, const std::function<void(Pe&)>& body) {
  Machine machine(one_node(3));
  multicast_machine = &machine;
  machine.run([&](Pe& pe) {
    isomem_state& state = pe.memories.back().state;
    state.multicast_limit = &limit;
    const_cast<isomem_team_state*>(state.teams)->multicast_offset = kMulticastOffset;
    body(pe);
  });
}

TEST(Multimem, GivesTheSameResults) {
  with_multicast(team::test::kHeapBytes, [](Pe& pe) { check_random_cases(pe, 0, 700, 40); });
}

// The bytes that PE 0 loads and stores by multimem for 4 rows of 10 floats, as the root.
std::pair<size_t, size_t> multimem_bytes(Pe& pe, Operation operation, int64_t source,
                                         int64_t dest) {
  auto* const arena = reinterpret_cast<float*>(pe.heap);
  const int64_t rows = operation == Operation::kAllgather ? 12 : 4;
  if (operation == Operation::kBroadcast) dest += 64 * pe.rank;
  const core::TileArguments given{tile_of({source, {4, 10}, {16, 1}}, arena),
                                  tile_of({dest, {rows, 10}, {16, 1}}, arena),
                                  {4, 10},
                                  0,
                                  sizeof(float)};
  Member member(pe, 0, 3);
  EXPECT_EQ(member.make<float>(operation, given, 0), "");
  EXPECT_EQ(member.wait(Direction::kPush), "");
  return {member.multimem_loaded, member.multimem_stored};
}

TEST(Multimem, CarriesWhatIsAlignedBoundAndSummedOnce) {
  with_multicast(4096, [](Pe& pe) {
    const auto expect = [&](Operation operation, int64_t source, int64_t dest, size_t loads,
                            size_t stores) {
      const auto moved = multimem_bytes(pe, operation, source, dest);
      if (pe.rank != 0) return;
      EXPECT_EQ(moved, std::pair(loads, stores))
          << static_cast<int>(operation) << " from " << source << " to " << dest;
    };
    expect(Operation::kBroadcast, 0, 64, 0, 128);
    expect(Operation::kAllgather, 0, 64, 0, 128);
    expect(Operation::kRooted, 0, 64, 128, 0);
    expect(Operation::kTwoShot, 0, 64, 128, 128);
    expect(Operation::kReduce, 0, 0, 64, 64);
    expect(Operation::kReduce, 0, 64, 0, 0);
    expect(Operation::kTwoShot, 0, 65, 0, 0);
    expect(Operation::kTwoShot, 0, 1000, 128, 0);
    expect(Operation::kTwoShot, 1000, 0, 0, 128);
  });
}

}  // namespace
}  // namespace isomem::tiles

// What the model of multimem needs of a driver.

std::vector<char*> gpu_model::multicast_targets(const void* address) {
  using namespace isomem::tiles;
  const auto& machine = *multicast_machine;
  const uint64_t pe_bytes = machine.memory_of(1) - machine.memory_of(0);
  const uint64_t offset = isomem::core::address_of(address) - kMulticastOffset -
                          isomem::core::address_of(machine.memory_of(0));
  if (offset >= pe_bytes * machine.size()) violation("that is no multicast address");
  std::vector<char*> targets(machine.size());
  for (int pe = 0; pe < machine.size(); ++pe)
    targets[pe] = machine.memory_of(pe) + offset % pe_bytes;
  return targets;
}

void gpu_model::violation(const char* rule) { throw std::logic_error(rule); }
