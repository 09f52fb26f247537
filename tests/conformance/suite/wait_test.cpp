// Tests of waits and tests over comparisons, types and masks.
#include <fmt/core.h>

#include <set>

#include "suite/common.hpp"

namespace conformance {
namespace {

// The waits and tests whose stems begin with one of `types`.
std::vector<const Function*> waits_and_tests(std::initializer_list<std::string> types) {
  std::vector<const Function*> found;
  for (const Function* f : all_functions()) {
    if (f->op != Op::kWait && f->op != Op::kTest) continue;
    for (const std::string& type : types) {
      if (std::string(f->stem).starts_with(type)) found.push_back(f);
    }
  }
  return found;
}

// The least and greatest of the signed and the unsigned type, and their neighbours of zero.
std::vector<uint64_t> extremes(Type type) {
  const uint64_t top = uint64_t{1} << (8 * type.bytes - 1);
  return {0, 1, top - 1, top, encode(type, -1)};
}

void add_comparisons(Batch& batch, const Function& f) {
  for (int cmp = NVSHMEM_CMP_EQ; cmp <= NVSHMEM_CMP_GE; ++cmp) {
    for (const uint64_t variable : extremes(f.type)) {
      for (const uint64_t value : extremes(f.type))
        add_wait_or_test(batch, f, {{variable}, {value}, cmp});
    }
  }
}

TEST(Waits, EveryComparisonOfSignedAndUnsignedExtremes) {
  Batch batch;
  for (const Function* f :
       waits_and_tests({"short_", "ushort_", "int_", "uint_", "long_", "uint64_"})) {
    if (f->variant == Variant::kSingle) add_comparisons(batch, *f);
  }
  batch.run();
}

TEST(Waits, EveryNameKnowsItsTypesSign) {
  Batch batch;
  for (const Function* f : waits_and_tests({""})) {
    const uint64_t all_ones = encode(f->type, -1);
    for (const int cmp : {NVSHMEM_CMP_LT, NVSHMEM_CMP_GE})
      add_wait_or_test(batch, *f, {{all_ones}, {1}, cmp});
  }
  batch.run();
}

TEST(Waits, RandomVariablesAndMasks) {
  Batch batch;
  uint64_t draws = 0;
  for (const Function* f : waits_and_tests({"short_", "uint64_"})) {
    for (int turn = 0; turn < 24; ++turn) {
      const std::vector<uint64_t> choices = extremes(f->type);
      WaitCase wait_case{.cmp = turn % 6};
      const size_t count = turn == 0 ? 70 : 1 + mix(0, ++draws) % 5;
      for (size_t i = 0; i < count; ++i) {
        wait_case.variables.push_back(choices[mix(0, ++draws) % choices.size()]);
        wait_case.values.push_back(choices[mix(0, ++draws) % choices.size()]);
        if (turn < 18)
          wait_case.mask.push_back(mix(0, ++draws) % 2 == 0 ? 0 : mix(0, draws, 1) | 256);
      }
      add_wait_or_test(batch, *f, wait_case);
    }
  }
  batch.run();
}

TEST(Waits, NothingSelected) {
  Batch batch;
  for (const Function* f : waits_and_tests({"int_", "uint64_"})) {
    if (f->variant == Variant::kSingle) continue;
    add_wait_or_test(batch, *f, {.values = {1}});
    add_wait_or_test(batch, *f, {{1, 2}, {1, 1}, NVSHMEM_CMP_EQ, {1, 7}});
  }
  batch.run();
}

TEST(Waits, AnyReturnsEachSatisfiedEntrySoonerOrLater) {
  constexpr int kCalls = 200;
  Batch batch;
  for (const Function* f : waits_and_tests({"uint64_"})) {
    if (f->variant != Variant::kAny && f->variant != Variant::kAnyVector) continue;
    batch.begin(*f, fmt::format("{} calls", kCalls));
    const Plan plan{.dest = batch.holding(Space::kSymmetric, pack({1, 1, 0, 1})),
                    .source = batch.holding(local_space(f->form), pack({1, 1, 1, 1})),
                    .count = 4,
                    .cmp = NVSHMEM_CMP_EQ,
                    .value = 1};
    size_t last = 0;
    for (int i = 0; i < kCalls; ++i) last = batch.call(*f, plan, std::nullopt);
    batch.afterwards([&batch, last] {
      std::set<uint64_t> seen;
      for (int i = 0; i < kCalls; ++i) seen.insert(batch.result(last - i));
      return seen == std::set<uint64_t>{0, 1, 3} ? "" : "an entry starves, or a wrong one came";
    });
  }
  batch.run();
}

}  // namespace
}  // namespace conformance
