#include "teams.hpp"

#include <atomic>
#include <exception>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>

#include "host_collectives.hpp"
#include "rendezvous/rendezvous.hpp"

namespace isomem::team {
namespace {

constexpr int kIdCounterBits = 40;
constexpr isomem_status kInvalid = ISOMEM_ERROR_INVALID_VALUE;

// For each built-in team, what its members have in common, by world rank.
std::map<int32_t, std::vector<int32_t>> built_in_keys(const isomem_teams_config& config) {
  const int32_t count = config.job->world->count;
  const std::vector<int32_t> nodes(config.nodes, config.nodes + count);
  const std::vector<int32_t> heaps(config.heap_domains, config.heap_domains + count);
  return {{ISOMEM_TEAM_WORLD, std::vector<int32_t>(count)},
          {ISOMEM_TEAM_SHARED, heaps},
          {ISOMEM_TEAM_NODE, nodes},
          {ISOMEM_TEAM_SAME_NODE_RANK, ranks_among_equals(nodes)},
          {ISOMEM_TEAM_MULTICAST, heaps},
          {ISOMEM_TEAM_FABRIC, heaps},
          {ISOMEM_TEAM_FABRIC_MULTICAST, heaps}};
}

template <auto kCollective>
isomem_status run_on_team(void* context, const void* mine, void* all, size_t bytes,
                          isomem_error* error) {
  const Team& team = *static_cast<const Team*>(context);
  return support::to_status(error,
                            [&] { kCollective(*team.host_state, team.handle, mine, all, bytes); });
}

// What a member of a parent passes to either kind of split.
struct SplitRequest {
  bool is_2d;
  StridedRange ranks;
  int32_t x_range;
};

std::vector<SplitRequest> exchange(const Team& parent, const SplitRequest& mine) {
  std::vector<SplitRequest> all = support::allgather(parent.group, mine);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank].is_2d != all[0].is_2d) {
      support::fail(kInvalid, "PE {} and PE {} called different kinds of split", parent.pes[0],
                    parent.pes[rank]);
    }
    if (all[rank].x_range == all[0].x_range) continue;
    support::fail(kInvalid, "PE {} and PE {} passed xrange {} and {}; all must pass the same",
                  parent.pes[0], parent.pes[rank], all[0].x_range, all[rank].x_range);
  }
  return all;
}

}  // namespace

Teams::Teams(const isomem_teams_config& config)
    : host_state_(*config.host->state), multicast_hooks_(config) {
  const isomem_group& world = *config.job->world;

  const auto built_in = built_in_keys(config);
  support::all_or_none(world, [&] { open(config); });
  for (const auto& memory : memories_) {
    for (int32_t slot = 0; slot < ISOMEM_FIRST_USER_TEAM; ++slot) {
      if (slot == 0 || !memory->in_one_step(slot - 1, slot)) {
        memory->commit(Pool::kScratch, slot, world);
      }
    }
    for (const auto& [slot, keys] : built_in) {
      if (memory->any_spans_network(keys) && !memory->is_committed(Pool::kBuffers, slot, world)) {
        memory->commit(Pool::kBuffers, slot, world);
      }
    }
  }
  support::all_or_none(world, [&] { make_built_in_teams(built_in); });
  if (config.open_multicast == nullptr) return;
  support::all_or_none(world, [&] { open_built_in_multicasts(); });
}

// A PE that fails for one team goes on, since the members of the next are waiting for it.
void Teams::open_built_in_multicasts() {
  std::exception_ptr failure;
  for (int32_t handle = 0; handle < ISOMEM_TEAM_FABRIC_MULTICAST; ++handle) {
    try {
      if (teams_[handle]) open_multicast(*teams_[handle]);
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// Members may have used different slots, so finding a common one takes more than the quota.
uint64_t Teams::max_handles(uint32_t max_user_teams, int32_t pes) {
  constexpr int32_t kMaxSlotsPerTeam = 16;
  constexpr uint64_t kSlotsForContention = 256;
  return ISOMEM_FIRST_USER_TEAM + kSlotsForContention +
         uint64_t{max_user_teams} * std::min(pes, kMaxSlotsPerTeam);
}

void Teams::open(const isomem_teams_config& config) {
  const int32_t pes = config.job->world->count;
  const uint64_t slot_bytes = ScratchLayout::slot_bytes_for(pes);
  uint64_t capacity = max_handles(config.max_user_teams, pes);
  for (const isomem_team_memory* memory : {config.host, config.device}) {
    if (memory == nullptr) continue;
    memories_.push_back(std::make_unique<TeamMemory>(config, *memory, slot_bytes));
    capacity = std::min(capacity, memories_.back()->slots_in_pool());
  }
  if (capacity < ISOMEM_FIRST_USER_TEAM + uint64_t{config.max_user_teams}) {
    support::fail(
        kInvalid,
        "NVSHMEM_MAX_TEAMS is {}, but the scratch pool has room for only {} teams, the built-in "
        "ones included",
        config.max_user_teams, capacity);
  }
  for (const auto& memory : memories_) memory->open(capacity);
  slots_.emplace(capacity, config.max_user_teams);
  teams_.resize(capacity);
}

void Teams::make_built_in_teams(const std::map<int32_t, std::vector<int32_t>>& keys_by_handle) {
  for (const auto& [handle, keys] : keys_by_handle) {
    install(handle, pes_with_same_key(host_state_.my_pe, keys), {sizeof(isomem_team_options)});
  }
  const Team& world = *teams_[ISOMEM_TEAM_WORLD];
  for (size_t at = 0; at < memories_.size(); ++at) memories_[at]->set_world(world.entries[at]);
  channels_.emplace(*memories_[0], kRendezvousSlot, host_state_);
}

int32_t Teams::split_strided(int32_t parent, StridedRange ranks,
                             const isomem_team_options& options) {
  const Team& from = at(parent);
  std::vector<StridedRange> requests;
  for (const SplitRequest& one : exchange(from, {.ranks = ranks})) requests.push_back(one.ranks);
  check_split(requests, from.pes.data());
  return make(from, ranks, options);
}

std::pair<int32_t, int32_t> Teams::split_2d(int32_t parent, int32_t x_range,
                                            const isomem_team_options& x_options,
                                            const isomem_team_options& y_options) {
  const Team& from = at(parent);
  exchange(from, {.is_2d = true, .x_range = x_range});
  if (x_range < 1) support::fail(kInvalid, "xrange is {}; it must be at least 1", x_range);
  const isomem_group& group = from.group;
  const int32_t row = make(from, row_of(group.rank, x_range, group.count), x_options);
  try {
    return {row, make(from, column_of(group.rank, x_range, group.count), y_options)};
  } catch (...) {
    remove(row);
    throw;
  }
}

uint64_t Teams::make_unique_id(int32_t my_pe) {
  static std::atomic<uint64_t> made = 0;
  return static_cast<uint64_t>(my_pe + 1) << kIdCounterBits | ++made;
}

int32_t Teams::join(const isomem_team_options& options, int32_t count, int32_t rank) {
  const uint64_t maker = (options.unique_id >> kIdCounterBits) - 1;
  if (maker >= static_cast<uint64_t>(host_state_.n_pes)) {
    support::fail(kInvalid,
                  "the config's uniqueid did not come from nvshmemx_team_get_uniqueid in this job");
  }
  if (count < 1 || count > host_state_.n_pes) {
    support::fail(kInvalid, "the team's size is {}; it must be from 1 to {}", count,
                  host_state_.n_pes);
  }
  if (rank < 0 || rank >= count) {
    support::fail(kInvalid, "this PE's rank is {}; it must be from 0 to {}", rank, count - 1);
  }
  const Rendezvous rendezvous(*channels_, options.unique_id, count, rank);
  return make(rendezvous.group(), options.unique_id, rendezvous.pes(), options);
}

void Teams::release(int32_t handle) {
  if (at(handle).reservation == nullptr)
    support::fail(kInvalid, "team {} is built in and cannot be destroyed", handle);
  quiesce(host_state_, handle);
  remove(handle);
}

const Team* Teams::find(int32_t handle) const {
  return handle >= 0 && handle < std::ssize(teams_) ? teams_[handle].get() : nullptr;
}

const Team& Teams::at(int32_t handle) const {
  const Team* team = find(handle);
  if (team != nullptr) return *team;
  support::fail(kInvalid, "team {} is invalid; pass a live team that this PE is a member of",
                handle);
}

int32_t Teams::make(const Team& parent, StridedRange ranks, const isomem_team_options& options) {
  std::vector<int32_t> pes(ranks.contains(parent.group.rank) ? ranks.count : 0);
  for (int32_t rank = 0; rank < std::ssize(pes); ++rank) pes[rank] = parent.pes[ranks[rank]];
  return make(parent.group, parent.handle, pes, options);
}

int32_t Teams::make(const isomem_group& creators, uint64_t seed, const std::vector<int32_t>& pes,
                    const isomem_team_options& options) {
  auto reservation = pes.empty() ? nullptr : std::make_unique<Slots::Reservation>(*slots_);
  const int32_t slot = agree_on_slot(creators, seed, pes, reservation.get());
  Team* team = nullptr;
  try {
    // This exchange also keeps peers from using the team before its scratch has been zeroed.
    support::all_or_none(creators, [&] {
      if (options.num_contexts < 0) {
        support::fail(kInvalid, "num_contexts is {}; it must not be negative",
                      options.num_contexts);
      }
      if (reservation == nullptr) return;
      team = &install(slot, pes, options);
      announce_new_team(host_state_, slot);
    });
    if (multicast_hooks_.open_multicast != nullptr) {
      support::all_or_none(creators, [&] {
        if (team != nullptr) open_multicast(*team);
      });
    }
  } catch (...) {
    if (team != nullptr) remove(slot);
    throw;
  }
  if (team == nullptr) return ISOMEM_TEAM_INVALID;
  reservation->commit();
  team->reservation = std::move(reservation);
  return slot;
}

Team& Teams::install(int32_t handle, const std::vector<int32_t>& pes,
                     const isomem_team_options& options) {
  auto team = std::make_unique<Team>(Team{&host_state_, handle, pes, options});
  const auto rank = static_cast<int32_t>(std::ranges::find(pes, host_state_.my_pe) - pes.begin());
  try {
    for (const auto& memory : memories_)
      team->entries.push_back(memory->add_team(handle, pes, rank));
  } catch (...) {
    for (size_t at = 0; at < team->entries.size(); ++at) memories_[at]->remove_team(handle);
    throw;
  }
  team->group = {sizeof(isomem_group),
                 team.get(),
                 rank,
                 static_cast<int32_t>(pes.size()),
                 team->pes.data(),
                 run_on_team<host_allgather>,
                 run_on_team<host_gather>};
  if (memories_.size() > 1) {
    team->device_view = team->entries.back().state;
    team->device_view.members = team->entries.back().members.data();
    if (team->device_view.schedules != nullptr) {
      team->device_view.schedules = team->entries.back().header();
    }
  }
  teams_[handle] = std::move(team);
  return *teams_[handle];
}

// The host's entry gets the offset too, because nvshmemx_mc_ptr reads it there.
void Teams::open_multicast(Team& team) {
  int64_t offset = 0;
  support::check(multicast_hooks_.open_multicast, multicast_hooks_.multicast_context, &team.group,
                 &offset);
  if (offset == 0) return;
  team.device_view.multicast_offset = offset;
  for (size_t at = 0; at < memories_.size(); ++at) {
    team.entries[at].state.multicast_offset = offset;
    memories_[at]->update_team(team.handle, team.entries[at]);
    if (team.handle == ISOMEM_TEAM_WORLD) memories_[at]->set_world(team.entries[at]);
  }
}

void Teams::remove(int32_t handle) {
  // The slot is freed last, when `team` is destroyed, because another thread may take it at once.
  const std::unique_ptr<Team> team = std::move(teams_[handle]);
  if (const int64_t offset = team->device_view.multicast_offset; offset != 0) {
    multicast_hooks_.close_multicast(multicast_hooks_.multicast_context, offset);
  }
  for (const auto& memory : memories_) memory->remove_team(handle);
}

}  // namespace isomem::team
