// One PE's teams: how they are made, found and released.
#pragma once

#include <isomem/component/team.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "ranks.hpp"
#include "rendezvous/channels.hpp"
#include "slots.hpp"
#include "team_memory.hpp"

namespace isomem::team {

struct Team {
  const isomem_state* host_state;
  int32_t handle;
  std::vector<int32_t> pes;
  isomem_team_options options;
  std::unique_ptr<Slots::Reservation> reservation;  // Null for a built-in team.
  std::vector<TeamEntry> entries;                   // One for each TeamMemory.
  isomem_group group;
  isomem_team_state device_view;
};

// Threads may work on different teams at once.
class Teams {
 public:
  static uint64_t max_handles(uint32_t max_user_teams, int32_t pes);

  explicit Teams(const isomem_teams_config& config);

  int32_t split_strided(int32_t parent, StridedRange ranks, const isomem_team_options& options);
  std::pair<int32_t, int32_t> split_2d(int32_t parent, int32_t x_range,
                                       const isomem_team_options& x_options,
                                       const isomem_team_options& y_options);
  static uint64_t make_unique_id(int32_t my_pe);
  int32_t join(const isomem_team_options& options, int32_t count, int32_t rank);
  void release(int32_t handle);

  const Team* find(int32_t handle) const;
  // Throws for a handle that `find` does not know.
  const Team& at(int32_t handle) const;

 private:
  void open(const isomem_teams_config& config);
  void make_built_in_teams(const std::map<int32_t, std::vector<int32_t>>& keys_by_handle);

  // Collective over `creators`, who may create several disjoint teams at once. `pes` lists this
  // PE's new team, or is empty. `seed` must differ from that of concurrent calls on other threads.
  int32_t make(const isomem_group& creators, uint64_t seed, const std::vector<int32_t>& pes,
               const isomem_team_options& options);
  int32_t make(const Team& parent, StridedRange ranks, const isomem_team_options& options);
  int32_t agree_on_slot(const isomem_group& creators, uint64_t seed,
                        const std::vector<int32_t>& pes, Slots::Reservation* reservation);

  Team& install(int32_t handle, const std::vector<int32_t>& pes,
                const isomem_team_options& options);
  // Collective over all PEs.
  void open_built_in_multicasts();
  // Collective over the team.
  void open_multicast(Team& team);
  void remove(int32_t handle);

  const isomem_state& host_state_;
  const isomem_teams_config multicast_hooks_;          // Only its multicast fields stay valid.
  std::vector<std::unique_ptr<TeamMemory>> memories_;  // The host's, then the GPU's if any.
  std::optional<Slots> slots_;
  std::optional<Channels> channels_;
  std::vector<std::unique_ptr<Team>> teams_;  // By handle.
};

}  // namespace isomem::team
