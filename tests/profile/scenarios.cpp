// Host programs with known calls, for the tests to profile: profiled-host SCENARIO [WORD...]
#include <nvshmem.h>
#include <nvshmemx.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace {

constexpr size_t kHeapBytes = 1 << 16;
constexpr int kLatePe = 2;

struct Job {
  int me;
  int pes;
  int next;
  char* heap;

  Job() {
    nvshmem_init();
    me = nvshmem_my_pe();
    pes = nvshmem_n_pes();
    next = (me + 1) % pes;
    heap = static_cast<char*>(nvshmem_calloc(1, kHeapBytes));
  }
  long* word(int index) const { return reinterpret_cast<long*>(heap) + index; }
  uint64_t* signal() const { return reinterpret_cast<uint64_t*>(word(7)); }
};

alignas(16) char local[kHeapBytes];

// One call of each family.
void families(const Job& job) {
  nvshmem_putmem(job.heap + 1024, local, 1024 * (job.me + 1), job.next);
  nvshmem_getmem_nbi(local + 8192, job.heap + 8192, 512, job.next);
  nvshmem_long_p(job.word(0), 1, job.next);
  nvshmem_long_g(job.word(1), job.next);
  nvshmem_long_iput(job.word(16), reinterpret_cast<long*>(local), 2, 1, 4, job.next);
  nvshmem_long_atomic_fetch_add(job.word(2), 1, job.next);
  nvshmem_long_atomic_inc(job.word(2), job.next);
  nvshmem_fence();
  nvshmem_putmem_signal(job.heap + 512, local, 64, job.signal(), 1, NVSHMEM_SIGNAL_ADD, job.next);
  nvshmemx_signal_op_on_stream(job.signal(), 1, NVSHMEM_SIGNAL_ADD, job.next, nullptr);
  nvshmem_quiet();
  nvshmemx_quiet_on_stream(nullptr);
  nvshmem_signal_wait_until(job.signal(), NVSHMEM_CMP_EQ, 2);
  nvshmem_signal_fetch(job.signal());
  nvshmem_long_test(job.word(0), NVSHMEM_CMP_EQ, 1);
  nvshmem_long_wait_until_any(job.word(0), 1, nullptr, NVSHMEM_CMP_EQ, 1);
  nvshmemx_long_wait_until_on_stream(job.word(0), NVSHMEM_CMP_EQ, 1, nullptr);
  nvshmem_barrier_all();
  nvshmem_broadcastmem(NVSHMEM_TEAM_WORLD, job.heap + 256, job.heap + 384, 100, 1 % job.pes);
}

// The late PE holds up the world, and then only the team of even PEs.
void late(const Job& job) {
  nvshmem_team_t evens = NVSHMEM_TEAM_INVALID;
  nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 2, job.pes / 2, nullptr, 0, &evens);
  for (const nvshmem_team_t team : {nvshmem_team_t{NVSHMEM_TEAM_WORLD}, evens}) {
    // The odd PEs pause too, so that all reach the barrier after this together.
    if (job.me == kLatePe || team == NVSHMEM_TEAM_INVALID) usleep(400'000);
    if (team != NVSHMEM_TEAM_INVALID) nvshmem_barrier(team);
  }
  nvshmem_team_destroy(evens);
}

// PE 1 is late into an allocation, a free, a timed barrier and finalize.
void late_elsewhere(const Job& job) {
  const auto be_late = [&] { usleep(job.me == 1 ? 200'000 : 0); };
  be_late();
  nvshmem_free(nullptr);  // This one waits for no other PE.
  void* const block = nvshmem_malloc(8);
  be_late();
  nvshmem_free(block);
  be_late();
  while (isomem_barrier_for(NVSHMEM_TEAM_WORLD, 0.02) != 0) {
  }
  be_late();
  nvshmem_finalize();
}

void often_late(const Job& job) {
  for (int round = 0; round < 20; ++round) {
    if (job.me == 1) usleep(10'000);
    nvshmem_sync_all();
  }
}

// Each PE signals the next and waits for the one before, so only one waits for the late PE itself.
void ring(const Job& job) {
  for (uint64_t step = 1; step <= 20; ++step) {
    if (job.me == kLatePe) usleep(20'000);
    nvshmem_putmem_signal(job.heap + 512, local, 64, job.signal(), 1, NVSHMEM_SIGNAL_ADD, job.next);
    nvshmem_signal_wait_until(job.signal(), NVSHMEM_CMP_GE, step);
  }
}

void put_as_flag(const Job& job) {
  const uint64_t one = 1;
  if (job.me == 0) return nvshmem_uint64_wait_until(job.signal(), NVSHMEM_CMP_EQ, one);
  usleep(100'000);
  nvshmem_uint64_put(job.signal(), &one, 1, 0);
}

void wasteful(const Job& job) {
  for (int count = 0; count < 2000; ++count) nvshmem_long_p(job.word(0), count, job.next);
  nvshmem_putmem(job.heap + 1024, local + 1, 8192, job.next);
}

// Only the last of these calls succeeds.
void refused(const Job& job) {
  constexpr size_t kTooMuch = size_t{1} << 46;
  isomem_set_error_handler([](void*, const char*, int, const char*) {}, nullptr);
  nvshmem_malloc(kTooMuch);
  nvshmem_putmem(job.heap, local, kTooMuch, job.next);
  if (job.me == 0) nvshmem_broadcastmem(NVSHMEM_TEAM_WORLD, job.heap, job.heap, kTooMuch, 0);
  nvshmem_putmem(job.heap, local, 100, job.next);
}

void threads(const Job& job) {
  const auto work = [&] {
    for (int count = 0; count < 500; ++count) nvshmem_long_atomic_add(job.word(0), 1, job.next);
  };
  const std::jthread workers[] = {std::jthread(work), std::jthread(work), std::jthread(work)};
}

// PE 1 calls `end` while the others wait for a signal that never comes.
void end_by(const Job& job, void (*end)()) {
  if (job.me != 1) nvshmem_signal_wait_until(job.signal(), NVSHMEM_CMP_EQ, 1);
  usleep(300'000);
  end();
}

}  // namespace

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return argc > 1 && std::strcmp(argv[1], name) == 0; };
  if (is("never_completes")) {
    nvshmem_init();
    nvshmem_finalize();
    return 0;
  }
  if (is("cycles")) {
    wasteful(Job());
    nvshmem_finalize();
  }

  const Job job;
  if (chdir("/") != 0) return EXIT_FAILURE;
  nvshmem_sync_all();
  if (is("late_elsewhere")) {
    late_elsewhere(job);
    return 0;
  }
  if (is("families")) families(job);
  if (is("late")) late(job);
  if (is("often_late")) often_late(job);
  if (is("ring")) ring(job);
  if (is("put_as_flag")) put_as_flag(job);
  if (is("wasteful")) wasteful(job);
  if (is("refused")) refused(job);
  if (is("threads")) threads(job);
  if (is("global_exit")) end_by(job, [] { nvshmem_global_exit(7); });
  if (is("killed")) end_by(job, [] { raise(SIGKILL); });
  if (is("misuse")) end_by(job, [] { nvshmem_long_p(nullptr, 0, 0); });
  if (is("holds") && job.me == 0) {
    std::puts("holding");
    std::fflush(stdout);
    std::getchar();
  }
  nvshmem_barrier_all();
  if (!is("no_finalize")) nvshmem_finalize();
}
