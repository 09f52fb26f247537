// Which arguments tile calls take, and how they refuse the others.
#include <fmt/core.h>

#include <set>

#include "member.hpp"

namespace isomem::tiles {
namespace {

// A 4 by 6 tile of floats, and its dest further up the heap.
core::TileArguments fit_arguments(const Pe& pe) {
  return {{pe.heap, {4, 6}, {8, 1}},
          {pe.heap + 1024, {4, 6}, {8, 1}},
          {core::kNoLimit, core::kNoLimit},
          0,
          sizeof(float)};
}

void expect_phrase(const std::string& message, const std::string& phrase) {
  EXPECT_NE(message.find(phrase), std::string::npos) << phrase << " is not in: " << message;
}

using Given = core::TileArguments;

struct Fault {
  const char* phrase;
  void (*spoil)(Given&);
};

constexpr Fault kFaults[] = {
    {"flag is 7", [](Given& given) { given.flag = 7; }},
    {"source has no data", [](Given& given) { given.source.data = nullptr; }},
    {"dest has no data", [](Given& given) { given.dest.data = nullptr; }},
    {"shapes are (4, 6) for src and (4, 5)", [](Given& given) { given.dest.extents[1] = 5; }},
    {"strides are (8, 1) for src and (1, 4)",
     [](Given& given) {
       given.dest = {given.dest.data, {4, 6}, {1, 4}};
     }},
    {"strides are (-8, 1)", [](Given& given) { given.source.strides[0] = -8; }},
    {"and (5, 1) for dst", [](Given& given) { given.dest.strides[0] = 5; }},
    {"reach beyond memory", [](Given& given) { given.dest.strides[0] = int64_t{1} << 60; }},
    {"partly overlap", [](Given& given) { given.dest.data = given.source.data + 4; }},
    {"is not symmetric",
     [](Given& given) { given.source.strides[0] = given.dest.strides[0] = 1 << 24; }},
};

// After each refusal the team must still work, and no memory may have changed.
void check_refusals_of_one_member(const Description& described) {
  Machine(described).run([](Pe& pe) {
    Member member(pe, 0, 2);
    int faulty_rank = 0;
    uint32_t seed = 0;
    for (const Operation operation :
         {Operation::kReduce, Operation::kRooted, Operation::kTwoShot}) {
      for (const Fault& fault : kFaults) {
        faulty_rank = (faulty_rank + 1) % member.size();
        Given given = fit_arguments(pe);
        if (pe.rank == faulty_rank) fault.spoil(given);
        std::fill_n(pe.heap, 2048, 0x3c);
        expect_phrase(member.make<float>(operation, given, pe.rank),
                      pe.rank == faulty_rank
                          ? fault.phrase
                          : fmt::format("PE {} of team 0 has unfit", faulty_rank));
        EXPECT_EQ(std::count(pe.heap, pe.heap + 2048, 0x3c), 2048);
        if (++seed % 3 == 0) member.check(random_case(operation, member.size(), seed));
      }
    }
    expect_phrase(member.make<float>(Operation::kRooted, fit_arguments(pe), pe.rank - 1),
                  pe.rank == 0 ? "root is -1" : "PE 0 of team 0");
    expect_phrase(member.wait(Direction::kPush, pe.rank == 1),
                  pe.rank == 1 ? "flag is 1" : "PE 1 of team 0");
    EXPECT_EQ(member.wait(Direction::kPush), "");
  });
}

TEST(Arguments, OneMappedMembersErrorReachesAll) { check_refusals_of_one_member(one_node(3)); }
TEST(Arguments, OneUnmappedMembersErrorReachesAll) { check_refusals_of_one_member({{0, 1, 0}}); }

TEST(Arguments, CallsThatWaitForNobodyRefuseAlone) {
  Machine(one_node(2)).run([](Pe& pe) {
    if (pe.rank != 0) return;
    Member member(pe, 0, 2);
    for (const Operation operation : {Operation::kPut, Operation::kGet, Operation::kBroadcast}) {
      for (const Fault& fault : kFaults) {
        Given given = fit_arguments(pe);
        fault.spoil(given);
        expect_phrase(member.make<float>(operation, given, 0), fault.phrase);
      }
    }
    expect_phrase(member.make<float>(Operation::kPut, fit_arguments(pe), 2), "pe is 2");
    expect_phrase(member.make<float>(Operation::kGet, fit_arguments(pe), -1), "pe is -1");
    expect_phrase(member.wait(Direction::kPull, 3), "flag is 3");
    EXPECT_EQ(member.wait(Direction::kPull), "");

    Member outsider(pe, -1, 2);
    expect_phrase(outsider.make<float>(Operation::kReduce, fit_arguments(pe), 0),
                  "team -1 is invalid");
    expect_phrase(outsider.make<float>(Operation::kAllgather, fit_arguments(pe), 0), "team -1");
    for (const Direction direction : {Direction::kPull, Direction::kPush}) {
      expect_phrase(outsider.wait(direction), "team -1");
    }
  });
}

TEST(Arguments, AnAllgathersDestHoldsOneSourceForEachMember) {
  Machine(one_node(4)).run([](Pe& pe) {
    if (pe.rank != 1) return;
    const auto gather = [&](int64_t rows, int64_t columns, int64_t pitch, int64_t at = 1024) {
      Given given = fit_arguments(pe);
      given.dest = {pe.heap + at, {rows, columns}, {pitch, 1}};
      given.source.data = pe.heap + 8192;
      return Member(pe, 0, 1).make<float>(Operation::kAllgather, given, 0);
    };
    EXPECT_EQ(gather(8, 12, 12), "");
    for (const auto& [rows, columns] : {std::pair(4, 6), {4, 18}, {12, 8}, {32, 3}, {9, 12}}) {
      expect_phrase(gather(rows, columns, 64), "one whole src for each member");
    }
    expect_phrase(gather(8, 12, 11), "strides are");
    expect_phrase(gather(16, 6, 8, 8192), "partly overlap");
    expect_phrase(gather(16, 6, 8, 8192 - 3 * 4 * 8 * 4), "partly overlap");
  });
}

TEST(Arguments, ReducedElementsMustBeAligned) {
  Machine(one_node(1)).run([](Pe& pe) {
    Given given = fit_arguments(pe);
    given.dest.data += 2;
    expect_phrase(Member(pe, 0, 1).make<float>(Operation::kReduce, given, 0), "misaligned");
  });
}

// Two roots of one tile, of which one would overwrite it while the other reads it.
TEST(Arguments, AReductionInPlaceThatWouldRaceIsRefused) {
  for (const Description& described : {one_node(3), Description{{0, 1, 2}}}) {
    Machine(described).run([](Pe& pe) {
      auto* const floats = reinterpret_cast<float*>(pe.heap);
      for (const Operation operation :
           {Operation::kReduce, Operation::kRooted, Operation::kTwoShot}) {
        std::fill_n(floats, 512, 1);
        Given given = fit_arguments(pe);
        if (pe.rank == 0) given.dest = given.source;
        Member member(pe, 0, 2);
        const std::string message = member.make<float>(operation, given, std::min(pe.rank, 1));
        EXPECT_EQ(
            member.wait(operation == Operation::kTwoShot ? Direction::kPush : Direction::kPull),
            "");
        if (pe.rank == 0) expect_phrase(message, "dst is src, which PE ");
        EXPECT_EQ(message.empty(), pe.rank != 0);
        EXPECT_EQ(floats[0], 1);
        EXPECT_EQ(floats[256], pe.rank == 1 || operation == Operation::kTwoShot ||
                                       (operation == Operation::kReduce && pe.rank == 2)
                                   ? 3
                                   : 1);
      }
    });
  }
}

TEST(Arguments, UnusualButValidOnesAreAccepted) {
  Machine(one_node(2)).run([](Pe& pe) {
    Member member(pe, 0, 2);
    auto* const floats = reinterpret_cast<float*>(pe.heap);
    // Gives how many elements the sum has written on PE 0.
    const auto written = [&](const View& source, const View& dest, int64_t limit = 100) {
      std::fill_n(floats, 512, 1);
      Given given{tile_of(source, floats), tile_of(dest, floats), {100, limit}, 0, sizeof(float)};
      if (pe.rank != 0) given.dest.data = nullptr;
      EXPECT_EQ(member.make<float>(Operation::kRooted, given, pe.rank == 0 ? 0 : 2), "");
      return std::count(floats, floats + 512, 2);
    };
    const int is_root = pe.rank == 0;
    EXPECT_EQ(written({0, {-1, 6}, {8, 1}}, {256, {-1, 6}, {8, 1}}), 0);
    EXPECT_EQ(written({0, {4, 4}, {8, 1}}, {4, {4, 4}, {8, 1}}), 16 * is_root);
    EXPECT_EQ(written({0, {5, 1}, {3, 1}}, {256, {5, 1}, {2, 1}}), 5 * is_root);
    EXPECT_EQ(written({0, {4, 6}, {0, 1}}, {256, {4, 6}, {8, 1}}), 24 * is_root);
    EXPECT_EQ(written({0, {4, 16}, {5, 1}}, {256, {4, 16}, {5, 1}}, 5), 20 * is_root);
  });
}

TEST(Arguments, RowsOverlapJustWhenTheyShareAByte) {
  std::minstd_rand random(1);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  const auto bytes_of = [](const core::Rows& rows) {
    std::set<int64_t> bytes;
    for (int64_t at = 0; at < rows.count * rows.bytes; ++at) {
      bytes.insert(rows.start + at / rows.bytes * rows.pitch + at % rows.bytes);
    }
    return bytes;
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const core::Rows a{below(40), below(14), 1 + below(5), below(5)};
    const core::Rows b{below(40), trial % 2 == 0 ? a.pitch : below(14), 1 + below(5), below(5)};
    const std::set<int64_t> mine = bytes_of(a);
    const bool share =
        std::ranges::any_of(bytes_of(b), [&](int64_t at) { return mine.contains(at); });
    ASSERT_EQ(core::overlap(a, b), share) << "trial " << trial;
  }
}

}  // namespace
}  // namespace isomem::tiles
