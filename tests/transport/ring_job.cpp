// ring_job LAPS [PAUSE_MS]: each PE passes a block and a count to the next, and checks what it
// gets.
#include <nvshmem_host.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int argc, char** argv) {
  constexpr size_t kWords = 40'000;
  const long laps = argc > 1 ? std::atol(argv[1]) : 1;
  const long pause_ms = argc > 2 ? std::atol(argv[2]) : 10;
  nvshmem_init();
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  auto* block = static_cast<long*>(nvshmem_calloc(kWords, sizeof(long)));
  auto* visits = static_cast<long*>(nvshmem_calloc(1, sizeof(long)));

  for (long lap = 0; lap < laps; ++lap) {
    const std::vector<long> mine(kWords, lap * pes + me + 1);
    nvshmem_long_put(block, mine.data(), kWords, (me + 1) % pes);
    nvshmem_long_atomic_inc(visits, 0);
    nvshmem_barrier_all();
    if (std::count(block, block + kWords, lap * pes + (me + pes - 1) % pes + 1) != kWords ||
        nvshmem_long_g(visits, 0) != (lap + 1) * pes) {
      std::fprintf(stderr, "PE %d got wrong data in lap %ld\n", me, lap);
      nvshmem_global_exit(1);
    }
    nvshmem_barrier_all();
    if (lap == 0 && me == 0) {
      std::printf("%d PEs, %d on this host\n", pes, nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE));
      std::fflush(stdout);
    }
    usleep(pause_ms * 1000);
  }
  nvshmem_finalize();
}
