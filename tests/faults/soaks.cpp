// Soak tests: repeated init and finalize, many threads, and a small /dev/shm.
#include <thread>

#include "resources.hpp"
#include "scenario.hpp"

namespace isomem::faults {

SCENARIO(cycles) {
  require_flat_over_cycles(std::stoi(args.at(0)), [] {
    uint64_t* memory = start();
    REQUIRE(nvshmem_realloc(nvshmem_malloc(64), 5 << 20) != nullptr);
    nvshmem_uint64_p(memory, 1, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
    nvshmem_barrier_all();
    REQUIRE(memory[0] == 1);
    nvshmem_finalize();
  });
}

// Each thread has its own words and its own team, and all share one counter.
SCENARIO(threads) {
  constexpr int kThreads = 8;
  constexpr uint64_t kRounds = 20;
  uint64_t* counter = start(1 + kThreads * 8);
  const int pes = nvshmem_n_pes();
  const int next = (nvshmem_my_pe() + 1) % pes;
  const auto work = [&](nvshmem_team_t team, uint64_t* own) {
    for (uint64_t round = 1; round <= kRounds; ++round) {
      nvshmem_uint64_put_signal(own + 1, &round, 1, own, round, NVSHMEM_SIGNAL_SET, next);
      nvshmem_signal_wait_until(own, NVSHMEM_CMP_EQ, round);
      REQUIRE(own[1] == round);
      nvshmem_uint64_atomic_inc(counter, 0);
      nvshmem_uint64_p(own + 2, round, next);
      nvshmem_quiet();
      REQUIRE(nvshmem_uint64_g(own + 2, next) == round);
      REQUIRE(nvshmem_uint64_sum_reduce(team, own + 3, own + 1, 1) == 0 && own[3] == round * pes);
      REQUIRE(nvshmem_barrier(team) == 0);
    }
  };
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
    REQUIRE(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes, nullptr, 0, &team) == 0);
    threads.emplace_back(work, team, counter + 1 + thread * 8);
  }
  for (size_t bytes = 1 << 20; bytes <= 8 << 20; bytes *= 2) nvshmem_free(nvshmem_malloc(bytes));
  threads.clear();
  nvshmem_barrier_all();
  REQUIRE(nvshmem_uint64_atomic_fetch(counter, 0) == kThreads * kRounds * pes);
  nvshmem_finalize();
}

// Touches more memory than /dev/shm has, and asks for more than the machine has.
SCENARIO(contained) {
  constexpr size_t kWords = (80 << 20) / sizeof(uint64_t);
  uint64_t* memory = start(kWords);
  nvshmem_uint64_p(memory + kWords - 1, 3, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
  nvshmem_barrier_all();
  REQUIRE(memory[kWords - 1] == 3);
  REQUIRE(nvshmem_malloc(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) * 4) == nullptr);
  print_line("ran as user " + std::to_string(getuid()));
  nvshmem_finalize();
}

}  // namespace isomem::faults

int main(int argc, char** argv) { return isomem::faults::run_scenario(argc, argv); }
