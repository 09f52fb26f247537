#include "team_memory.hpp"

#include <bit>
#include <cstring>
#include <string>

#include "schedule/schedules.hpp"

namespace isomem::team {
namespace {

// A block packs up to 32 KiB for all members together, or 4 KiB for each, and lines take twice
// that. The extra line keeps inboxes from all starting in one cache set.
uint64_t wanted_device_inbox(uint64_t members) {
  return std::clamp<uint64_t>(std::bit_floor((64 << 10) / members), 8 << 10, 32 << 10) + 64;
}
constexpr uint64_t kDeviceInboxBudget = 256 << 10;
constexpr uint32_t kHostInboxBytes = 2048;
constexpr uint64_t kHostInboxBudget = 64 << 10;

std::vector<int32_t> side_domains(const isomem_teams_config& config,
                                  const isomem_team_memory& side) {
  // The CPU never moves the data of a device heap, so there only its scratch matters.
  const bool touches_heap = &side == config.device || config.heap_memory == ISOMEM_MEMORY_HOST;
  std::map<std::pair<int32_t, int32_t>, int32_t> first_pes;
  std::vector<int32_t> domains(config.job->world->count);
  for (int32_t pe = 0; pe < config.job->world->count; ++pe) {
    const std::pair key(side.domains[pe], touches_heap ? config.heap_domains[pe] : 0);
    domains[pe] = first_pes.try_emplace(key, pe).first->second;
  }
  return domains;
}

}  // namespace

Side::Side(const isomem_teams_config& config, const isomem_team_memory& side, uint64_t slot_bytes)
    : side_(side),
      layout_{side.pool_step_bytes, slot_bytes},
      my_pe_(config.job->world->rank),
      algorithm_(config.algorithm),
      on_device_(&side == config.device),
      heap_offsets_(config.host->state->heap_offsets,
                    config.host->state->heap_offsets + config.job->world->count),
      scratch_domains_(side.domains, side.domains + config.job->world->count),
      domains_(side_domains(config, side)) {
  if (layout_.slots_a_step() > 0) return;
  throw support::Error(
      ISOMEM_ERROR_NOT_SUPPORTED,
      "a team of " + std::to_string(domains_.size()) + " PEs needs " + std::to_string(slot_bytes) +
          " bytes of scratch, but the pool's step is " + std::to_string(side.pool_step_bytes));
}

void Side::open(uint32_t capacity) {
  void* table = nullptr;
  support::check(side_.allocate, side_.context, capacity * sizeof *teams_, &table);
  teams_ = static_cast<isomem_team_state*>(table);
  write(teams_, nullptr, capacity * sizeof *teams_);
  side_.state->teams = teams_;
  side_.state->team_capacity = capacity;
}

bool Side::is_shared(int32_t slot, const isomem_group& group) {
  const std::lock_guard lock(mutex_);
  const auto step = sharers_.find(layout_.step_of(slot));
  return step != sharers_.end() && std::all_of(group.pes, group.pes + group.count,
                                               [&](int32_t pe) { return step->second[pe]; });
}

void Side::share(int32_t slot, const isomem_group& group) {
  const uint64_t step = layout_.step_of(slot);
  support::check(side_.commit_scratch, side_.context, &group, step * layout_.step_bytes,
                 layout_.step_bytes);
  const std::lock_guard lock(mutex_);
  std::vector<bool>& sharers = sharers_.try_emplace(step, domains_.size()).first->second;
  for (int32_t rank = 0; rank < group.count; ++rank) sharers[group.pes[rank]] = true;
}

char* Side::scratch_of(int32_t slot, int32_t pe) const {
  if (scratch_domains_[pe] != scratch_domains_[my_pe_]) return nullptr;
  return static_cast<char*>(side_.scratch_address(side_.context, layout_.offset_of(slot), pe));
}

void Side::write(void* to, const void* from, uint64_t bytes) const {
  support::check(side_.write, side_.context, to, from, bytes);
}

// A member of which only one part is mapped counts as unmapped: a signal stored to its scratch
// would overtake the data that the network is taking to its heap.
std::vector<isomem_member> Side::locate(int32_t slot, const std::vector<int32_t>& pes) const {
  const auto own = reinterpret_cast<intptr_t>(scratch_of(slot, my_pe_));
  std::vector<isomem_member> members;
  members.reserve(pes.size());
  for (const int32_t pe : pes) {
    members.push_back({pe, 0, ISOMEM_UNMAPPED, ISOMEM_UNMAPPED});
    if (domains_[pe] != domains_[my_pe_]) continue;
    members.back().heap_offset = heap_offsets_[pe];
    members.back().scratch_offset = reinterpret_cast<intptr_t>(scratch_of(slot, pe)) - own;
  }
  return members;
}

Seat Side::seat(int32_t slot, const std::vector<int32_t>& pes, int32_t rank) {
  Seat seat{locate(slot, pes)};
  isomem_team_state& state = seat.state;
  state.size = static_cast<int32_t>(pes.size());
  state.rank = rank;
  state.inbox_bytes =
      on_device_
          ? inbox_bytes_within(pes.size(), wanted_device_inbox(pes.size()), kDeviceInboxBudget)
          : inbox_bytes_within(pes.size(), kHostInboxBytes, kHostInboxBudget);
  state.scratch = scratch_of(slot, my_pe_);

  std::vector<int32_t> domains(pes.size());
  std::ranges::transform(pes, domains.begin(), [&](int32_t pe) { return domains_[pe]; });
  uint64_t zeroed_bytes = mapped_scratch_bytes(pes.size(), state.inbox_bytes);
  const bool mapped = std::ranges::count(domains, domains[0]) == state.size;
  const bool fits = zeroed_bytes <= layout_.slot_bytes;
  state.algorithm = mapped && fits ? algorithm_ : uint32_t{ISOMEM_ALGORITHM_SCHEDULED};

  // Members and schedules share one table, since each write to a GPU costs microseconds.
  const size_t members_bytes = seat.members.size() * sizeof(isomem_member);
  const auto* members = reinterpret_cast<const char*>(seat.members.data());
  std::vector<char> tables(members, members + members_bytes);
  const bool scheduled = state.algorithm == ISOMEM_ALGORITHM_SCHEDULED;
  if (scheduled) {
    const std::vector<char> schedules = build_schedules({domains, rank}, layout_.slot_bytes);
    tables.insert(tables.end(), schedules.begin(), schedules.end());
    zeroed_bytes = scheduled_header_bytes(state.size);
  }
  seat.tables = tables_.take(tables.size());
  char* const table = seat.tables.get();
  state.members = reinterpret_cast<const isomem_member*>(table);
  if (scheduled) state.schedules = reinterpret_cast<const isomem_schedules*>(table + members_bytes);

  write(state.scratch, nullptr, zeroed_bytes);
  write(table, tables.data(), tables.size());
  write(teams_ + slot, &state, sizeof state);
  return seat;
}

}  // namespace isomem::team
