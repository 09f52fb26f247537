#include "teams.hpp"

#include <isomem/support/agreement.hpp>
#include <string>

#include "host_collectives.hpp"
#include "rendezvous/rendezvous.hpp"

namespace isomem::team {
namespace {

constexpr int kIdCounterBits = 40;

[[noreturn]] void reject(const std::string& message) {
  throw support::Error(ISOMEM_ERROR_INVALID_VALUE, message);
}

void check_same_settings(const isomem_teams_config& config) {
  struct Settings {
    uint32_t max_user_teams;
    uint32_t algorithm;
  };
  const auto all =
      support::allgather(*config.job->world, Settings{config.max_user_teams, config.algorithm});
  for (size_t pe = 1; pe < all.size(); ++pe) {
    const char* differing = all[pe].max_user_teams != all[0].max_user_teams ? "NVSHMEM_MAX_TEAMS"
                            : all[pe].algorithm != all[0].algorithm ? "NVSHMEM_COLLECTIVE_ALGORITHM"
                                                                    : nullptr;
    if (differing == nullptr) continue;
    reject(std::string(differing) + " differs between PE 0 and PE " + std::to_string(pe) +
           "; give it one value on all PEs");
  }
}

bool has_schedules(const isomem_teams_config& config) {
  const int32_t pes = config.job->world->count;
  const auto is_split = [pes](const int32_t* domains) {
    return std::count(domains, domains + pes, domains[0]) != pes;
  };
  return config.algorithm == ISOMEM_ALGORITHM_SCHEDULED || is_split(config.heap_domains) ||
         is_split(config.host->domains) ||
         (config.device != nullptr && is_split(config.device->domains));
}

isomem_status gather_on_team(void* context, const void* mine, void* all, size_t bytes,
                             isomem_error* error) {
  const Team& team = *static_cast<const Team*>(context);
  return support::to_status(
      error, [&] { host_allgather(*team.host_state, team.handle, mine, all, bytes); });
}

// What a member of a parent passes to either kind of split.
struct SplitRequest {
  bool is_2d;
  Progression ranks;
  int32_t x_range;
};

std::vector<SplitRequest> exchange(const Team& parent, const SplitRequest& mine) {
  std::vector<SplitRequest> all = support::allgather(parent.group, mine);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    const auto pes = [&] {
      return "PE " + std::to_string(parent.pes[0]) + " and PE " + std::to_string(parent.pes[rank]);
    };
    if (all[rank].is_2d != all[0].is_2d) reject(pes() + " called different kinds of split");
    if (all[rank].x_range == all[0].x_range) continue;
    reject(pes() + " passed xrange " + std::to_string(all[0].x_range) + " and " +
           std::to_string(all[rank].x_range) + "; all must pass the same");
  }
  return all;
}

}  // namespace

Teams::Teams(const isomem_teams_config& config)
    : host_state_(*config.host->state), multicast_hooks_(config) {
  const isomem_group& world = *config.job->world;
  check_same_settings(config);
  support::all_or_none(world, [&] { open(config); });
  for (const auto& side : sides_) {
    for (int32_t slot = 0; slot < ISOMEM_FIRST_USER_TEAM; ++slot) {
      if (slot == 0 || !side->in_one_step(slot - 1, slot)) side->share(slot, world);
    }
  }
  support::all_or_none(world, [&] { make_built_in_teams(config); });
  if (config.open_multicast == nullptr) return;
  for (int32_t handle = 0; handle < ISOMEM_TEAM_FABRIC_MULTICAST; ++handle) {
    if (teams_[handle]) support::all_or_none(world, [&] { open_multicast(*teams_[handle]); });
  }
}

void Teams::open(const isomem_teams_config& config) {
  const int32_t pes = config.job->world->count;
  const uint64_t slot_bytes = ScratchLayout::slot_bytes_for(pes, has_schedules(config));
  // A new team needs a slot that is free on all its members, and each may have used different ones.
  constexpr int32_t kMaxSlotsATeam = 16;
  constexpr uint64_t kSlotsForContention = 256;
  uint64_t capacity = ISOMEM_FIRST_USER_TEAM + kSlotsForContention +
                      uint64_t{config.max_user_teams} * std::min(pes, kMaxSlotsATeam);
  for (const isomem_team_memory* side : {config.host, config.device}) {
    if (side == nullptr) continue;
    sides_.push_back(std::make_unique<Side>(config, *side, slot_bytes));
    capacity = std::min(capacity, sides_.back()->slots_in_pool());
  }
  if (capacity < ISOMEM_FIRST_USER_TEAM + uint64_t{config.max_user_teams}) {
    reject("NVSHMEM_MAX_TEAMS is " + std::to_string(config.max_user_teams) +
           ", but the scratch pool has room for only " + std::to_string(capacity) +
           " teams, the built-in ones included");
  }
  for (const auto& side : sides_) side->open(capacity);
  slots_.emplace(capacity, config.max_user_teams);
  teams_.resize(capacity);
}

void Teams::make_built_in_teams(const isomem_teams_config& config) {
  const int32_t count = config.job->world->count;
  const std::vector<int32_t> nodes(config.nodes, config.nodes + count);
  const auto install_like_me = [&](int32_t handle, const std::vector<int32_t>& keys) -> Team& {
    return install(handle, pes_like(host_state_.my_pe, keys), {sizeof(isomem_team_options)});
  };
  const Team& world = install_like_me(ISOMEM_TEAM_WORLD, std::vector<int32_t>(count));
  for (const int32_t handle : {ISOMEM_TEAM_SHARED, ISOMEM_TEAM_MULTICAST, ISOMEM_TEAM_FABRIC,
                               ISOMEM_TEAM_FABRIC_MULTICAST}) {
    install_like_me(handle, {config.heap_domains, config.heap_domains + count});
  }
  install_like_me(ISOMEM_TEAM_NODE, nodes);
  install_like_me(ISOMEM_TEAM_SAME_NODE_RANK, ranks_among_equals(nodes));
  for (size_t side = 0; side < sides_.size(); ++side) sides_[side]->set_world(world.seats[side]);
  mailboxes_.emplace(*sides_[0], kMailboxSlot, host_state_);
}

int32_t Teams::split_strided(int32_t parent, Progression ranks,
                             const isomem_team_options& options) {
  const Team& from = at(parent);
  std::vector<Progression> requests;
  for (const SplitRequest& one : exchange(from, {false, ranks, 0})) requests.push_back(one.ranks);
  check_split(requests, from.pes.data());
  return make(from, ranks, options);
}

std::pair<int32_t, int32_t> Teams::split_2d(int32_t parent, int32_t x_range,
                                            const isomem_team_options& x_options,
                                            const isomem_team_options& y_options) {
  const Team& from = at(parent);
  exchange(from, {true, {}, x_range});
  if (x_range < 1) reject("xrange is " + std::to_string(x_range) + "; it must be at least 1");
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
    reject("the config's uniqueid did not come from nvshmemx_team_get_uniqueid in this job");
  }
  if (count < 1 || count > host_state_.n_pes) {
    reject("the team's size is " + std::to_string(count) + "; it must be from 1 to " +
           std::to_string(host_state_.n_pes));
  }
  if (rank < 0 || rank >= count) {
    reject("this PE's rank is " + std::to_string(rank) + "; it must be from 0 to " +
           std::to_string(count - 1));
  }
  const Meeting meeting(*mailboxes_, options.unique_id, count, rank);
  return make(meeting.group(), options.unique_id, meeting.pes(), options);
}

void Teams::release(int32_t handle) {
  if (at(handle).claim == nullptr) {
    reject("team " + std::to_string(handle) + " is built in and cannot be destroyed");
  }
  drain(host_state_, handle);
  remove(handle);
}

const Team* Teams::find(int32_t handle) const {
  return handle >= 0 && handle < std::ssize(teams_) ? teams_[handle].get() : nullptr;
}

const Team& Teams::at(int32_t handle) const {
  const Team* team = find(handle);
  if (team != nullptr) return *team;
  reject("team " + std::to_string(handle) +
         " is invalid; pass a live team that this PE is a member of");
}

int32_t Teams::make(const Team& parent, Progression ranks, const isomem_team_options& options) {
  std::vector<int32_t> pes(ranks.contains(parent.group.rank) ? ranks.count : 0);
  for (int32_t rank = 0; rank < std::ssize(pes); ++rank) pes[rank] = parent.pes[ranks[rank]];
  return make(parent.group, parent.handle, pes, options);
}

int32_t Teams::make(const isomem_group& makers, uint64_t salt, const std::vector<int32_t>& pes,
                    const isomem_team_options& options) {
  auto claim = pes.empty() ? nullptr : std::make_unique<Slots::Claim>(*slots_);
  const int32_t slot = agree_on_slot(makers, salt, claim.get());
  Team* team = nullptr;
  try {
    // The exchange that ends this also keeps every member out of scratch that is not yet cleared.
    support::all_or_none(makers, [&] {
      if (options.num_contexts < 0) {
        reject("num_contexts is " + std::to_string(options.num_contexts) +
               "; it must not be negative");
      }
      if (claim != nullptr) team = &install(slot, pes, options);
    });
    if (multicast_hooks_.open_multicast != nullptr) {
      support::all_or_none(makers, [&] {
        if (team != nullptr) open_multicast(*team);
      });
    }
  } catch (...) {
    if (team != nullptr) remove(slot);
    throw;
  }
  if (team == nullptr) return ISOMEM_TEAM_INVALID;
  claim->settle();
  team->claim = std::move(claim);
  return slot;
}

Team& Teams::install(int32_t handle, const std::vector<int32_t>& pes,
                     const isomem_team_options& options) {
  auto team = std::make_unique<Team>(Team{&host_state_, handle, pes, options});
  const auto rank = static_cast<int32_t>(std::ranges::find(pes, host_state_.my_pe) - pes.begin());
  try {
    for (const auto& side : sides_) team->seats.push_back(side->seat(handle, pes, rank));
  } catch (...) {
    for (size_t side = 0; side < team->seats.size(); ++side) sides_[side]->vacate(handle);
    throw;
  }
  team->group = {sizeof(isomem_group), team.get(),    rank, static_cast<int32_t>(pes.size()),
                 team->pes.data(),     gather_on_team};
  if (sides_.size() > 1) {
    team->device_view = team->seats.back().state;
    team->device_view.members = team->seats.back().members.data();
  }
  teams_[handle] = std::move(team);
  return *teams_[handle];
}

// The CPU never uses the address, but its state has it too, for nvshmemx_mc_ptr.
void Teams::open_multicast(Team& team) {
  int64_t offset = 0;
  support::check(multicast_hooks_.open_multicast, multicast_hooks_.multicast_context, &team.group,
                 &offset);
  if (offset == 0) return;
  team.device_view.multicast_offset = offset;
  for (size_t side = 0; side < sides_.size(); ++side) {
    team.seats[side].state.multicast_offset = offset;
    sides_[side]->republish(team.handle, team.seats[side]);
    if (team.handle == ISOMEM_TEAM_WORLD) sides_[side]->set_world(team.seats[side]);
  }
}

void Teams::remove(int32_t handle) {
  // The slot is given up last, when `team` goes, since another thread may take it at once.
  const std::unique_ptr<Team> team = std::move(teams_[handle]);
  if (const int64_t offset = team->device_view.multicast_offset; offset != 0) {
    multicast_hooks_.close_multicast(multicast_hooks_.multicast_context, offset);
  }
  for (const auto& side : sides_) side->vacate(handle);
}

}  // namespace isomem::team
