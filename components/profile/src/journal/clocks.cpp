#include "journal/clocks.hpp"

#include <algorithm>
#include <cstdlib>
#include <isomem/support/agreement.hpp>
#include <vector>

namespace isomem::profile {

void ClockMapping::add(const ClockOffset& offset) {
  if (samples++ == 0) first = offset;
  last = offset;
}

int64_t ClockMapping::convert(int64_t time) const {
  if (last.at <= first.at) return time + first.offset;
  const double part =
      static_cast<double>(time - first.at) / static_cast<double>(last.at - first.at);
  const auto drift = static_cast<double>(last.offset - first.offset);
  return time + first.offset + static_cast<int64_t>(std::clamp(part, 0.0, 1.0) * drift);
}

// No member leaves an allgather before all have entered it. So the times of entry and exit bound
// the offset from both sides, and the tightest bounds over many rounds are close together.
ClockOffset measure_offset_to_first(const isomem_group& group, uint64_t clock_id,
                                    int64_t (*clock)()) {
  constexpr int kRounds = 32;
  struct AllgatherTimes {
    uint64_t clock_id;
    int64_t entered;
    int64_t left;
  };
  const std::vector<uint64_t> ids = support::allgather(group, clock_id);
  if (std::ranges::count(ids, clock_id) == group.count) return {clock(), 0, 0};

  int64_t lower = INT64_MIN;
  int64_t upper = INT64_MAX;
  int64_t at = 0;
  for (int round = 0; round < kRounds; ++round) {
    const int64_t entered = clock();
    support::allgather(group, '\0');
    const std::vector<AllgatherTimes> all =
        support::allgather(group, AllgatherTimes{clock_id, entered, clock()});
    for (const AllgatherTimes& member : all) {
      if (member.clock_id != clock_id) continue;
      lower = std::max(lower, all[0].entered - member.left);
      upper = std::min(upper, all[0].left - member.entered);
      at = member.left;
    }
  }
  if (clock_id == ids[0]) return {at, 0, 0};
  return {at, lower + (upper - lower) / 2, std::abs(upper - lower) / 2};
}

}  // namespace isomem::profile
