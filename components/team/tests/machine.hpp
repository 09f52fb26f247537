// A described machine whose PEs are threads, with all that the runtime would give the component.
#pragma once

#include <isomem/component/team.h>

#include <atomic>
#include <functional>
#include <isomem/testing/thread_job.hpp>
#include <list>
#include <set>

#include "fake_network.hpp"

namespace isomem::team::test {

constexpr uint64_t kHeapBytes = 16 << 20;
constexpr uint64_t kStepBytes = 2 << 20;
constexpr uint64_t kPoolBytes = 64 * kStepBytes;

struct Description {
  std::vector<int32_t> domains;         // By PE: who maps whose heap and GPU scratch.
  std::vector<int32_t> nodes = {};      // Who maps whose host scratch. If empty, the domains.
  std::vector<int32_t> addresses = {};  // The order of the PEs' memory. If empty, by rank.
  bool has_gpu = false;                 // A second side, also run by the CPU, and a device heap.
  uint32_t max_user_teams = 256;
  uint32_t algorithm = ISOMEM_ALGORITHM_AUTO;
};

inline Description one_node(int pes) { return {std::vector<int32_t>(pes)}; }

class Machine;

class Pe {
 public:
  struct Side {
    Pe* owner;
    char* pool;
    isomem_state state;
    isomem_team_memory table;
    std::list<std::vector<char>> allocations;
    std::map<uint64_t, std::set<int32_t>> sharers;  // By committed step.
    int writes = 0;
    bool fails_writes = false;
    bool fails_commits = false;
  };

  Pe(Machine& machine, const isomem_job& job);
  ~Pe() { isomem_teams_destroy(teams); }

  isomem_status create_teams(const std::function<void(isomem_teams_config&)>& adjust = {});

  // These fail the test on an error.
  int32_t split(int32_t parent, int32_t start, int32_t stride, int32_t count);
  int32_t join(uint64_t id, int32_t count, int32_t rank);
  void release(int32_t team);

  // The members' world ranks, as they say themselves. Each side's tables must agree.
  std::vector<int32_t> members(int32_t team);

  // Lands what this PE has sent, and waits for every PE.
  void barrier();

  // The side that would move the heap's data.
  const isomem_state& state() const { return sides.back().state; }

  const int32_t rank;
  char* const heap;
  isomem_teams* teams = nullptr;
  isomem_error error{};
  std::list<Side> sides;
  FakeNetwork network;
  isomem_watch watch{};
  std::function<void(const isomem_report&)> on_long_wait;

 private:
  void add_side(char* pool, const std::vector<int32_t>& domains);
  char* translate(uint64_t address, uint64_t bytes, int pe);

  Machine& machine_;
  const isomem_job& job_;
  isomem_host_hooks hooks_;
  std::vector<int64_t> heap_offsets_;
  std::mutex mutex_;
};

class Machine {
 public:
  explicit Machine(Description described);
  Machine(const Machine&) = delete;
  ~Machine();

  // Runs `body` on every PE at once, after making the built-in teams unless told not to.
  void run(const std::function<void(Pe&)>& body, bool creates_teams = true);

  int32_t size() const { return static_cast<int32_t>(description.domains.size()); }
  char* memory_of(int32_t pe) const;

  Description description;
  testing::ThreadJob job;

 private:
  char* memory_;
};

}  // namespace isomem::team::test
