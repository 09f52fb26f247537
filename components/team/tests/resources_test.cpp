// Tests the built-in teams, the team quota, and the use of scratch and tables.
#include <gtest/gtest.h>

#include <isomem/support/agreement.hpp>
#include <map>

#include "machine.hpp"
#include "scratch_layout.hpp"

namespace isomem::team::test {
namespace {

using Pes = std::vector<int32_t>;

isomem_status try_split(Pe& pe, int32_t start, int32_t count) {
  int32_t team = 0;
  return isomem_teams_split_strided(pe.teams, 0, start, 1, count, nullptr, &team, &pe.error);
}

void expect_apart_within_steps(const BufferLayout& layout) {
  std::map<uint64_t, uint64_t> ends;  // By start.
  for (int32_t slot = 0; slot < 300; ++slot) {
    if (slot == kRendezvousSlot || slot == kUnusedSlot) continue;
    const uint64_t end = layout.offset_of(slot) + layout.bytes_of(slot);
    EXPECT_GE(layout.bytes_of(slot), layout.small_buffer_bytes);
    EXPECT_LE(end, (layout.step_of(slot) + 1) * layout.step_bytes());
    EXPECT_TRUE(ends.emplace(layout.offset_of(slot), end).second);
  }
  for (uint64_t last_end = 0; const auto& [start, end] : ends) {
    EXPECT_LE(last_end, start);
    last_end = end;
  }
}

TEST(NetworkBuffers, LieApartWithinStepsAndManyTeamsStayUnderAGibibyte) {
  for (const uint64_t share : {1, 2, 16}) {
    for (const uint64_t mebibytes : {8, 16, 1024}) {
      for (const uint64_t step : {BufferLayout::kNarrowStep, BufferLayout::kWideStep}) {
        expect_apart_within_steps({mebibytes << 20, (mebibytes << 20) / share, step});
      }
    }
  }
  EXPECT_LT((BufferLayout{16 << 20, 1 << 20}.offset_of(300)), uint64_t{1} << 30);
}

TEST(ScratchPool, HoldsTheTeamsThatAreAllowedAndNotMuchMore) {
  for (const int32_t pes : {1, 2, 72, 3000, 16384, 32768}) {
    for (const uint32_t teams : {0, 16, 256, 65536}) {
      for (const int32_t processor : {ISOMEM_MEMORY_HOST, ISOMEM_MEMORY_DEVICE}) {
        const auto [pool_bytes, step_bytes] = isomem_teams_scratch_sizes(teams, pes, processor);
        const auto layout = ScratchLayout::for_pool(step_bytes, ScratchLayout::slot_bytes_for(pes));
        const uint64_t slots = pool_bytes / step_bytes * layout.slots_per_step();
        EXPECT_EQ(layout.step_of(ISOMEM_FIRST_USER_TEAM - 1), 0U) << pes;
        EXPECT_GE(slots, ISOMEM_FIRST_USER_TEAM + teams) << pes;
        EXPECT_LT(slots, isomem_teams_max_handles(teams, pes) + layout.slots_per_step()) << pes;
      }
    }
  }
}

TEST(BuiltInTeams, FollowDomainsAndNodes) {
  // An NVLink domain of two hosts, and a third host.
  Machine({.domains = {0, 0, 0, 0, 7}, .nodes = {5, 2, 5, 2, 9}, .has_gpu = true}).run([](Pe& pe) {
    EXPECT_EQ(pe.members(ISOMEM_TEAM_WORLD), (Pes{0, 1, 2, 3, 4}));
    for (const int32_t team : {ISOMEM_TEAM_SHARED, ISOMEM_TEAM_MULTICAST, ISOMEM_TEAM_FABRIC,
                               ISOMEM_TEAM_FABRIC_MULTICAST}) {
      EXPECT_EQ(pe.members(team), (pe.rank < 4 ? Pes{0, 1, 2, 3} : Pes{4}));
      EXPECT_EQ(isomem_teams_release(pe.teams, team, &pe.error), ISOMEM_ERROR_INVALID_VALUE);
    }
    EXPECT_EQ(pe.members(ISOMEM_TEAM_NODE),
              (pe.rank < 4 ? Pes{pe.rank % 2, pe.rank % 2 + 2} : Pes{4}));
    EXPECT_EQ(pe.members(ISOMEM_TEAM_SAME_NODE_RANK),
              (pe.rank / 2 == 1 ? Pes{2, 3} : Pes{0, 1, 4}));
    for (const Pe::Memory& memory : pe.memories) {
      // One step of scratch. The CPU's shared teams span hosts here, so they need buffers too.
      EXPECT_EQ(memory.committed_with.size(), &memory == &pe.memories.front() ? 5U : 2U);
      EXPECT_EQ(memory.state.world.scratch, memory.state.teams[0].scratch);
      EXPECT_EQ(memory.state.world.algorithm, ISOMEM_ALGORITHM_SCHEDULED);
      EXPECT_EQ(
          memory.state.teams[4].size + memory.state.teams[memory.state.team_capacity - 1].size, 0);
    }
    EXPECT_EQ(pe.state().teams[ISOMEM_TEAM_SHARED].algorithm, ISOMEM_ALGORITHM_AUTO);
    EXPECT_EQ(pe.memories.front().state.teams[ISOMEM_TEAM_SHARED].schedules != nullptr,
              pe.rank < 4);
    EXPECT_EQ(isomem_teams_release(pe.teams, ISOMEM_TEAM_NODE, &pe.error),
              ISOMEM_ERROR_INVALID_VALUE);
  });
}

TEST(BuiltInTeams, ShareOneStepOfScratchInAJobWithNoNetwork) {
  Machine({.domains = {0, 0}, .has_gpu = true}).run([](Pe& pe) {
    for (const Pe::Memory& memory : pe.memories) {
      EXPECT_EQ(memory.committed_with.size(), 1U);
      std::set<const char*> scratch;
      for (const int32_t team : {0, 1, 2, 3, 6, 7, 8})
        scratch.insert(memory.state.teams[team].scratch);
      EXPECT_EQ(scratch.size(), 7U);
    }
  });
}

TEST(BuiltInTeams, TheCpuNeedsOnlyScratchMappedWhenTheHeapIsOnTheGpu) {
  for (const bool has_gpu : {false, true}) {
    Machine({.domains = {0, 1}, .nodes = {0, 0}, .has_gpu = has_gpu}).run([&](Pe& pe) {
      EXPECT_EQ(pe.memories.front().state.world.schedules == nullptr, has_gpu);
      EXPECT_EQ(pe.state().world.members[1 - pe.rank].scratch_offset, ISOMEM_UNMAPPED);
      EXPECT_EQ(isomem_teams_device_view(pe.teams, 0) != nullptr, has_gpu);
      EXPECT_EQ(pe.members(0), (Pes{0, 1}));
    });
  }
}

TEST(BuiltInTeams, AQuotaBeyondThePoolFailsEverywhere) {
  const auto body = [](Pe& pe) {
    EXPECT_NE(pe.create_teams([](auto& config) { config.max_user_teams = 600; }), ISOMEM_OK);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "room for only 512", pe.error.message);
  };
  Machine(one_node(3)).run(body, Machine::Start::kWithoutTeams);
}

TEST(Tables, GiveEachMembersDistance) {
  Machine machine({.domains = {0, 0, 0, 0}, .addresses = {0, 1, 3, 2}, .has_gpu = true});
  machine.run([&](Pe& pe) {
    const int32_t pair = pe.split(0, pe.rank | 1, -1, 2);
    for (const int32_t handle : {0, pair, pe.split(0, pe.rank, 0, 1)}) {
      const isomem_team_state& team = *isomem_teams_device_view(pe.teams, handle);
      EXPECT_EQ(isomem_teams_device_entry(pe.teams, handle)->members,
                pe.state().teams[handle].members);
      EXPECT_EQ(team.inbox_bytes, inbox_bytes_within(team.size, UINT32_MAX, kStepBytes / 8));
      EXPECT_EQ(pe.memories.front().state.teams[handle].inbox_bytes, 2048U);
      for (int32_t rank = 0; rank < team.size; ++rank) {
        const int64_t distance = machine.memory_of(team.members[rank].pe) - pe.heap;
        EXPECT_EQ(team.members[rank].heap_offset, distance);
        EXPECT_EQ(team.members[rank].scratch_offset, distance);
      }
    }
  });
}

TEST(Tables, AGpusInboxesHoldWhatAStreamCallMaySend) {
  const ScratchLayout layout = ScratchLayout::for_job(576, ISOMEM_MEMORY_DEVICE);
  for (uint64_t members = 1; members <= 576; ++members) {
    EXPECT_GE(inbox_bytes_within(members, UINT32_MAX, layout.slot_bytes) / 2 * members, 512U << 10);
  }
}

TEST(Tables, InboxesShrinkToFitTheSlot) {
  for (uint64_t members = 1; members <= 1362; ++members) {
    const uint32_t inbox = inbox_bytes_within(members, 8256, 256 << 10);
    EXPECT_TRUE(inbox >= 64 && inbox % 64 == 0);
    EXPECT_LE(mapped_scratch_bytes(members, inbox), 256U << 10);
    EXPECT_TRUE(inbox == 8256 || mapped_scratch_bytes(members, inbox + 64) > 256 << 10);
  }
}

TEST(Quota, IsOneErrorOnTheWholeParentAndAReleaseMakesRoom) {
  Machine({.domains = {0, 0, 1}, .max_user_teams = 3}).run([](Pe& pe) {
    Pes teams(3);
    for (int32_t& team : teams) team = pe.split(0, 1, 1, 1);
    EXPECT_EQ(try_split(pe, 0, 2), ISOMEM_ERROR_OUT_OF_MEMORY);
    EXPECT_STREQ(pe.error.message,
                 "PE 1 would be in more than 3 teams; destroy one, or raise NVSHMEM_MAX_TEAMS");
    EXPECT_EQ(try_split(pe, 2, 1), ISOMEM_OK);
    if (pe.rank == 1) pe.release(teams[1]);

    // There is room for the row but not for the column, so neither is made.
    int32_t x = 0;
    int32_t y = 0;
    EXPECT_EQ(isomem_teams_split_2d(pe.teams, 0, 2, nullptr, nullptr, &x, &y, &pe.error),
              ISOMEM_ERROR_OUT_OF_MEMORY);
    EXPECT_EQ(x, ISOMEM_TEAM_INVALID);
    EXPECT_EQ(pe.members(pe.split(0, 0, 1, 3)), (Pes{0, 1, 2}));
  });
}

TEST(Quota, AllowsAllItsTeamsWhenEachPeHasUsedDifferentSlots) {
  Machine({.domains = {0, 0}, .max_user_teams = 8}).run([](Pe& pe) {
    // Each PE keeps teams of its own in the slots that the other leaves free.
    Pes own(8);
    for (int32_t& team : own) team = pe.split(0, pe.rank, 1, 1);
    for (int32_t index = pe.rank; index < 8; index += 2) pe.release(own[index]);
    for (int32_t index = 8; index < 12; ++index) {
      EXPECT_EQ(pe.split(0, 0, 1, 2), ISOMEM_FIRST_USER_TEAM + index);
    }
    EXPECT_EQ(try_split(pe, 0, 2), ISOMEM_ERROR_OUT_OF_MEMORY);
  });
}

TEST(Scratch, GrowsWithLiveTeamsOnly) {
  Machine(one_node(2)).run([](Pe& pe) {
    for (int32_t made = 1; made <= 256; ++made) {
      pe.split(0, 0, 1, 2);
      ASSERT_EQ(std::ssize(pe.memories.front().committed_with), 1 + (made + 7) / 8);
    }
    EXPECT_EQ(try_split(pe, 0, 2), ISOMEM_ERROR_OUT_OF_MEMORY);
  });
}

TEST(Scratch, AndTablesAreReusedAtFiveGpuWritesATeam) {
  Machine({.domains = {0, 0, 1}, .has_gpu = true}).run([](Pe& pe) {
    pe.release(pe.split(0, 0, 1, 3));
    const Pe::Memory& gpu = pe.memories.back();
    const auto use = [&] { return std::pair(gpu.allocations.size(), gpu.committed_with.size()); };
    const auto before = use();
    const int writes = gpu.writes;
    for (int turn = 0; turn < 20; ++turn) {
      const int32_t team = pe.split(0, 0, 1, 3);
      EXPECT_EQ(pe.members(team), (Pes{0, 1, 2}));
      pe.release(team);
      EXPECT_EQ(gpu.state.teams[team].size, 0);
      EXPECT_EQ(isomem_teams_group(pe.teams, team), nullptr);
      EXPECT_EQ(isomem_teams_release(pe.teams, team, &pe.error), ISOMEM_ERROR_INVALID_VALUE);
    }
    EXPECT_EQ(use(), before);
    EXPECT_EQ(gpu.writes - writes, 20 * 5);
  });
}

TEST(Scratch, AFailureOnOnePeUndoesTheSplitOnAll) {
  Machine({.domains = {0, 0, 1}, .has_gpu = true, .max_user_teams = 4}).run([](Pe& pe) {
    constexpr int32_t kNext = ISOMEM_FIRST_USER_TEAM;
    Pe::Memory& gpu = pe.memories.back();
    for (bool* fault : {&gpu.fails_commits, &gpu.fails_writes, &gpu.fails_writes}) {
      *fault = pe.rank == 1;
      EXPECT_NE(try_split(pe, 0, 3), ISOMEM_OK);
      EXPECT_PRED_FORMAT2(::testing::IsSubstring, "on PE 1: ", pe.error.message);
      for (const Pe::Memory& memory : pe.memories) {
        EXPECT_EQ(memory.state.teams[kNext].size, 0);
      }
      *fault = false;
    }
    EXPECT_EQ(pe.split(0, 0, 1, 3), kNext);
  });
}

TEST(Group, GathersPrivateRecordsOfAnySizeAndOrdersMemory) {
  for (const Pes& domains : {Pes{0, 0, 0}, Pes{0, 1, 0}}) {
    std::vector<size_t> plain(3);
    Machine({domains}).run([&](Pe& pe) {
      const isomem_group& group = *isomem_teams_group(pe.teams, ISOMEM_TEAM_WORLD);
      for (const size_t bytes : {0, 1, 33, 5000, 150001}) {
        const auto record = [&](int32_t rank) {
          std::string text(bytes, ' ');
          for (size_t at = 0; at < bytes; ++at) text[at] = static_cast<char>(at % 251 + rank);
          return text;
        };
        plain[pe.rank] = bytes;
        std::string all(3 * bytes, ' ');
        support::check(group.allgather, group.context, record(pe.rank).data(), all.data(), bytes);
        EXPECT_TRUE(all == record(0) + record(1) + record(2));
        EXPECT_EQ(plain, std::vector(3, bytes));
        pe.barrier();
      }
    });
  }
}

}  // namespace
}  // namespace isomem::team::test
