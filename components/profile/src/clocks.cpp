#include "clocks.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>

namespace isomem::profile {

int64_t wall_ns() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void Alignment::add(const Fix& fix) {
  if (fixes++ == 0) first = fix;
  last = fix;
}

int64_t Alignment::convert(int64_t time) const {
  if (last.at <= first.at) return time + first.offset;
  const double part =
      static_cast<double>(time - first.at) / static_cast<double>(last.at - first.at);
  const auto drift = static_cast<double>(last.offset - first.offset);
  return time + first.offset + static_cast<int64_t>(std::clamp(part, 0.0, 1.0) * drift);
}

// Nobody leaves an allgather before everybody has entered it. So each one bounds the offset from
// both sides, whatever its algorithm, and the tightest bounds of many are close together.
Fix compare_with_first(const isomem_group& group, uint64_t clock_id, int64_t (*clock)()) {
  constexpr int kRounds = 32;
  struct Passage {
    uint64_t clock_id;
    int64_t entered;
    int64_t left;
  };
  const std::vector<uint64_t> ids = support::allgather(group, clock_id);
  if (std::ranges::count(ids, clock_id) == group.count) return {clock(), 0, 0};

  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
  int64_t at = 0;
  for (int round = 0; round < kRounds; ++round) {
    const int64_t entered = clock();
    support::allgather(group, '\0');
    const std::vector<Passage> all = support::allgather(group, Passage{clock_id, entered, clock()});
    for (const Passage& same : all) {
      if (same.clock_id != clock_id) continue;
      least = std::max(least, all[0].entered - same.left);
      most = std::min(most, all[0].left - same.entered);
      at = same.left;
    }
  }
  if (clock_id == ids[0]) return {at, 0, 0};
  return {at, least + (most - least) / 2, std::abs(most - least) / 2};
}

}  // namespace isomem::profile
