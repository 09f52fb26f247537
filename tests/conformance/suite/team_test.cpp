// Tests of the creation and the queries of teams.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "suite/common.hpp"

namespace conformance {
namespace {

// Collective over the job. The team's queries must match its members, and a collective must work.
void expect_team(const Team& team) {
  EXPECT_EQ(team.handle == NVSHMEM_TEAM_INVALID, team.rank() < 0) << team.name;
  Batch batch;
  for (const Form form : single_thread_forms()) {
    for (const char* stem : {"team_my_pe", "team_n_pes", "team_translate_pe"}) {
      add_query(batch, api(form, stem), team);
    }
    add_collective(batch, api(form, "fcollectmem"), team, {});
  }
  batch.run();
}

TEST(Teams, BuiltIn) {
  expect_team(world_team());
  expect_team(built_in_team("shared", NVSHMEM_TEAM_SHARED));
  const Team node = built_in_team("node", NVSHMEMX_TEAM_NODE);
  expect_team(node);

  const Bytes node_ranks = from_all_pes(pack({static_cast<uint64_t>(node.rank())}));
  Team across{"same node rank", NVSHMEMX_TEAM_SAME_MYPE_NODE, {}};
  for (int pe = 0; pe < pe_count(); ++pe) {
    if (unpack(node_ranks, pe) == unpack(node_ranks, my_pe())) across.members.push_back(pe);
  }
  expect_team(across);
}

void split_at_random(int trees) {
  uint64_t draws = 0;
  const auto below = [&](int limit) { return static_cast<int>(mix(3, ++draws) % limit); };
  const Team world = world_team();
  for (int tree = 0; tree < trees; ++tree) {
    std::deque<SplitTeam> nested;
    for (int depth = 0; depth < 3; ++depth) {
      const Team& parent = depth == 0 ? world : nested.back();
      const int stride = below(2) == 0 ? 1 : 1 + below(3);
      const int most = (parent.size() - 1) / stride + 1;
      const int count = most - below(most) / 2;
      const int reach = (count - 1) * stride;
      const int lowest = below(parent.size() - reach);
      const bool backwards = below(2) == 0;
      nested.emplace_back(parent, backwards ? lowest + reach : lowest, backwards ? -stride : stride,
                          count);
      expect_team(nested.back());
    }
  }
}

TEST(Teams, NestedSplitsAgreeWithLists) { split_at_random(4); }
TEST(FullTeams, ManyNestedSplitsAgreeWithLists) { split_at_random(100); }

TEST(Teams, DifferentStartsMakeDisjointTeamsAtOnce) {
  const Team world = world_team();
  for (int size = 1; size <= std::min(pe_count(), 4); ++size) {
    if (pe_count() % size != 0) continue;
    const int teams = pe_count() / size;
    expect_team(SplitTeam(world, my_pe() % teams, teams, size));
    expect_team(SplitTeam(world, my_pe() / size * size, 1, size));
  }
}

TEST(Teams, TwoDimensions) {
  const SplitTeam parent(world_team(), pe_count() - 1, -1, pe_count());
  for (const int range : {1, 2, 3, pe_count() + 1}) {
    Team row{fmt::format("row of {}", range)};
    Team column{fmt::format("column of {}", range)};
    for (int rank = 0; rank < parent.size(); ++rank) {
      if (rank / range == parent.rank() / range) row.members.push_back(parent.members[rank]);
      if (rank % range == parent.rank() % range) column.members.push_back(parent.members[rank]);
    }
    ASSERT_EQ(nvshmem_team_split_2d(parent.handle, range, nullptr, 0, &row.handle, nullptr, 0,
                                    &column.handle),
              0);
    expect_team(row);
    expect_team(column);
    for (int rank = 0; rank < row.size(); ++rank) {
      EXPECT_EQ(nvshmem_team_translate_pe(row.handle, rank, column.handle),
                column.rank_of(row.members[rank]));
    }
    nvshmem_team_destroy(row.handle);
    nvshmem_team_destroy(column.handle);
  }
}

// Two teams at once, of shuffled PEs, with one PE in neither.
TEST(Teams, FromAnySetOfPes) {
  std::vector<int> shuffled = world_team().members;
  for (int i = 1; i < pe_count(); ++i) std::swap(shuffled[i], shuffled[mix(5, i) % (i + 1)]);
  const auto place = std::find(shuffled.begin(), shuffled.end(), my_pe());
  const auto middle = shuffled.begin() + (pe_count() + 1) / 2;
  const auto end = shuffled.end() - (pe_count() > 3 ? 1 : 0);
  Team team{"of chosen PEs"};
  team.members = place < middle ? std::vector(shuffled.begin(), middle) : std::vector(middle, end);

  nvshmemx_team_uniqueid_t id = 0;
  EXPECT_EQ(nvshmemx_team_get_uniqueid(&id), 0);
  const Bytes ids = from_all_pes(pack({id}));
  for (int pe = 0; pe < my_pe(); ++pe) EXPECT_NE(unpack(ids, pe), id);
  if (team.rank() >= 0) {
    nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
    config.uniqueid = unpack(ids, team.members.back());
    EXPECT_EQ(nvshmemx_team_init(&team.handle, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID,
                                 team.size(), team.rank()),
              0);
  }
  expect_team(team);
  if (team.rank() >= 0) nvshmem_team_destroy(team.handle);
}

TEST(Teams, ConfigComesBack) {
  nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  config.num_contexts = 3;
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  ASSERT_EQ(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pe_count(), &config,
                                       NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS, &team),
            0);
  config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  nvshmem_team_get_config(team, &config);
  EXPECT_EQ(config.num_contexts, 3);
  nvshmem_team_destroy(team);
  EXPECT_EQ(nvshmem_team_n_pes(team), -1);
}

int try_split(nvshmem_team_t parent, int start, int stride, int count) {
  nvshmem_team_t team = NVSHMEM_TEAM_WORLD;
  const CapturedErrors errors;
  const int status = nvshmem_team_split_strided(parent, start, stride, count, nullptr, 0, &team);
  EXPECT_EQ(team, NVSHMEM_TEAM_INVALID);
  return status;
}

TEST(Teams, ASplitOutsideItsParentIsRefused) {
  EXPECT_NE(try_split(NVSHMEM_TEAM_WORLD, 0, 1, pe_count() + 1), 0);
  EXPECT_NE(try_split(NVSHMEM_TEAM_WORLD, pe_count(), 1, 1), 0);
  EXPECT_NE(try_split(NVSHMEM_TEAM_WORLD, 0, -1, 2), 0);
  EXPECT_NE(try_split(NVSHMEM_TEAM_WORLD, 0, 0, 2), 0);
  EXPECT_NE(try_split(NVSHMEM_TEAM_WORLD, 0, 1, 0), 0);
  EXPECT_NE(try_split(NVSHMEM_TEAM_INVALID, 0, 1, 1), 0);
}

TEST(Teams, TheLimitIs256AndADestroyMakesRoom) {
  const Team world = world_team();
  std::deque<SplitTeam> teams;
  for (int i = 0; i < 256; ++i) teams.emplace_back(world, 0, 1, pe_count());
  const int status = try_split(NVSHMEM_TEAM_WORLD, 0, 1, pe_count());
  EXPECT_NE(status, 0);
  EXPECT_EQ(from_all_pes(Bytes(1, status)), Bytes(pe_count(), status));
  expect_team(teams.front());
  expect_team(teams.back());
  teams.pop_front();
  expect_team(SplitTeam(world, pe_count() - 1, -1, pe_count()));
}

}  // namespace
}  // namespace conformance
