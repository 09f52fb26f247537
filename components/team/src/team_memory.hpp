// The CPU's or the GPU's share of every team: scratch, and the tables that the algorithms read.
#pragma once

#include <isomem/component/team.h>

#include <map>
#include <mutex>
#include <vector>

#include "scratch_layout.hpp"
#include "table_pool.hpp"

namespace isomem::team {

// A PE's place in one team, on one side.
struct Seat {
  std::vector<isomem_member> members;
  TablePool::Table tables;
  isomem_team_state state{};  // As the algorithms see it.
};

class Side {
 public:
  Side(const isomem_teams_config& config, const isomem_team_memory& side, uint64_t slot_bytes);

  uint64_t slots_in_pool() const {
    return side_.pool_bytes / layout_.step_bytes * layout_.slots_a_step();
  }
  uint64_t slot_bytes() const { return layout_.slot_bytes; }

  // Makes the empty table of teams, and enters it in the side's state.
  void open(uint32_t capacity);
  void set_world(const Seat& world) const { side_.state->world = world.state; }

  // Whether this PE has already committed a slot's scratch together with each of `group`.
  bool is_shared(int32_t slot, const isomem_group& group);
  // Collective over `group`.
  void share(int32_t slot, const isomem_group& group);
  bool in_one_step(int32_t a, int32_t b) const { return layout_.step_of(a) == layout_.step_of(b); }

  // Null unless this PE maps `pe`'s scratch.
  char* scratch_of(int32_t slot, int32_t pe) const;
  void write(void* to, const void* from, uint64_t bytes) const;

  // Clears the slot's scratch and publishes the team. No peer may use the team before this returns.
  Seat seat(int32_t slot, const std::vector<int32_t>& pes, int32_t rank);
  void republish(int32_t slot, const Seat& seat) const {
    write(teams_ + slot, &seat.state, sizeof seat.state);
  }
  void vacate(int32_t slot) const { write(teams_ + slot, nullptr, sizeof *teams_); }

 private:
  std::vector<isomem_member> locate(int32_t slot, const std::vector<int32_t>& pes) const;

  isomem_team_memory side_;
  ScratchLayout layout_;
  int32_t my_pe_;
  uint32_t algorithm_;
  bool on_device_;
  std::vector<int64_t> heap_offsets_;
  std::vector<int32_t> scratch_domains_;
  // By world rank: equal for PEs that map all that this side's collectives touch.
  std::vector<int32_t> domains_;
  isomem_team_state* teams_ = nullptr;
  TablePool tables_{side_};
  std::mutex mutex_;
  std::map<uint64_t, std::vector<bool>> sharers_;  // By step of the pool, then world rank.
};

}  // namespace isomem::team
