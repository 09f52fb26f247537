#include "schedule/schedules.hpp"

#include <isomem/abi/state.h>

#include <algorithm>
#include <cstring>

#include "schedule/algorithms.hpp"

namespace isomem::team {
namespace {

// A call is staged while it uses at most this much of a member's scratch. Beyond that, the extra
// copies cost more than the hops that they save.
constexpr uint64_t kStagedBytes = 64 << 10;
// This limit lets the interpreter use 32-bit division.
constexpr uint32_t kMaxRoundBytes = 1 << 30;
constexpr uint32_t kLineBytes = 128;
constexpr uint32_t kVectorBytes = 16;

class ScheduleTable {
 public:
  explicit ScheduleTable(uint32_t area_bytes) : area_bytes_(area_bytes) {}

  template <class Item>
  uint32_t append(const std::vector<Item>& items) {
    const auto offset = static_cast<uint32_t>(bytes_.size());
    const auto* first = reinterpret_cast<const char*>(items.data());
    bytes_.insert(bytes_.end(), first, first + items.size() * sizeof(Item));
    return offset;
  }

  isomem_schedule add(const Schedule& schedule) {
    uint32_t round_bytes = kMaxRoundBytes;
    if (schedule.scratch_slices > 0) {
      round_bytes = area_bytes_ / schedule.scratch_slices;
      if (round_bytes > kVectorBytes) round_bytes -= round_bytes % kVectorBytes;
    }
    return {append(schedule.steps), static_cast<uint32_t>(schedule.steps.size()),
            static_cast<uint32_t>(schedule.parts), round_bytes};
  }

  isomem_plan add(const Schedule& staged, const Schedule& direct) {
    isomem_plan plan{0, add(staged), add(direct)};
    plan.staged_bytes =
        std::min<uint64_t>(plan.staged.round_bytes, kStagedBytes / staged.scratch_slices);
    return plan;
  }

  std::vector<char> finish(const isomem_schedules& header) {
    std::memcpy(bytes_.data(), &header, sizeof header);
    return std::move(bytes_);
  }

 private:
  uint32_t area_bytes_;
  std::vector<char> bytes_ = std::vector<char>(sizeof(isomem_schedules));
};

}  // namespace

uint32_t scheduled_header_bytes(int32_t members) {
  const auto bytes =
      static_cast<uint32_t>(sizeof(isomem_team_counters) + (2 + 3 * members) * sizeof(uint64_t));
  return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes;
}

std::vector<char> build_schedules(const Shape& shape, uint64_t slot_bytes) {
  isomem_schedules header{sizeof header, scheduled_header_bytes(shape.size())};
  header.area_bytes = (slot_bytes - header.area_offset) / 2 / kLineBytes * kLineBytes;
  ScheduleTable table(header.area_bytes);
  header.sync = table.add(staged_sync(shape));
  isomem_plan* const plans = header.plans;
  plans[ISOMEM_PLAN_BROADCAST] = table.add(staged_broadcast(shape), direct_broadcast(shape));
  plans[ISOMEM_PLAN_REDUCE] = table.add(staged_reduce(shape), direct_reduce(shape));
  plans[ISOMEM_PLAN_REDUCESCATTER].direct = table.add(direct_reducescatter(shape));
  plans[ISOMEM_PLAN_FCOLLECT] = table.add(staged_fcollect(shape), direct_fcollect(shape));
  plans[ISOMEM_PLAN_ALLTOALL] = table.add(staged_alltoall(shape), direct_alltoall(shape));
  plans[ISOMEM_PLAN_GATHER] = table.add(staged_gather(shape), direct_gather(shape));
  plans[ISOMEM_PLAN_SCATTER] = table.add(staged_scatter(shape), direct_scatter(shape));
  header.positions_offset = table.append(shape.positions());
  return table.finish(header);
}

}  // namespace isomem::team
