// Sums of 16-bit floats are rounded once among mapped members, whatever the algorithm.
#include <gtest/gtest.h>

#include <isomem/core/collective/array_reducer.hpp>
#include <isomem/core/collective/collective.hpp>

#include "machine.hpp"

namespace isomem::team::test {
namespace {

using core::BFloat16;
using Floats = core::ElementReducer<BFloat16, core::Sum>;

core::ArrayReducer reducer_of_arrays() {
  const auto combine = [](const void*, void* out, const void* a, const void* b, size_t count) {
    const auto* const left = static_cast<const BFloat16*>(a);
    std::transform(left, left + count, static_cast<const BFloat16*>(b), static_cast<BFloat16*>(out),
                   core::Sum());
  };
  const auto accumulate = [](float* totals, void* out, const void* a, const void* b, size_t count) {
    core::accumulate_in_floats<core::Sum>(totals, static_cast<BFloat16*>(out),
                                          static_cast<const BFloat16*>(a),
                                          static_cast<const BFloat16*>(b), count);
  };
  return {combine, nullptr, sizeof(BFloat16), Floats().number(), accumulate};
}

// For each element, one member gives 512 and the others give 1. At 512 a bfloat16 has steps of 4,
// so adding a 1 to an already rounded total would lose it.
template <class Reducer>
void expect_sums(Pe& pe, const Reducer& reducer, size_t count, float sum) {
  const core::Team team = core::find_team(pe.state(), ISOMEM_TEAM_WORLD);
  auto* const source = reinterpret_cast<BFloat16*>(pe.heap);
  BFloat16* const dest = source + count * team.size;
  for (size_t at = 0; at < count * team.size; ++at) {
    source[at] = core::to_bfloat16(static_cast<int>(at % team.size) == pe.rank ? 512 : 1);
  }
  for (const core::Kind kind : {core::Kind::kReduce, core::Kind::kReduceScatter}) {
    std::fill_n(dest, count, BFloat16{});
    core::run_collective({pe.state(), "test"}, core::Thread{}, team,
                         core::collective(kind, dest, source, count * sizeof *dest), reducer);
    const auto is_right = [&](BFloat16 got) { return core::to_float(got) == sum; };
    EXPECT_TRUE(std::all_of(dest, dest + count, is_right)) << count << " on PE " << pe.rank;
  }
}

TEST(Rounding, IsOnceAmongMappedMembers) {
  for (const uint32_t algorithm :
       {ISOMEM_ALGORITHM_PACKED, ISOMEM_ALGORITHM_DIRECT, ISOMEM_ALGORITHM_SCHEDULED}) {
    Machine({.domains = std::vector<int32_t>(12), .algorithm = algorithm}).run([](Pe& pe) {
      for (const size_t count : {1, 23, 3001}) {
        expect_sums(pe, Floats(), count, 524);  // The exact sum is 523.
        expect_sums(pe, reducer_of_arrays(), count, 524);
      }
    });
  }
}

}  // namespace
}  // namespace isomem::team::test
