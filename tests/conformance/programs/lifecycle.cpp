// lifecycle [exit | kernel-exit | bad-queue]
// Starts and stops the library in every way, or ends the job with status 42 while PEs are waiting,
// or gives a kernel a handle that is no queue pair.
// With WITH_KERNELS, each start must also reach device code in four files and two binaries.
#include <cstring>
#include <string>

#include "programs/require.hpp"
#ifdef WITH_KERNELS
#include "programs/units.hpp"
#endif

namespace conformance {
namespace {

constexpr int kExitStatus = 42;

bool is_running() { return nvshmemx_init_status() >= NVSHMEM_STATUS_IS_INITIALIZED; }

void choose_gpu() {
#ifdef WITH_KERNELS
  int devices = 0;
  REQUIRE(cudaGetDeviceCount(&devices) == cudaSuccess);
  REQUIRE(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices) == cudaSuccess);
#endif
}

void require_working_job() {
  REQUIRE(shift_round_ring(nvshmem_my_pe() + 1) == previous_pe() + 1);
#ifdef WITH_KERNELS
  for (const auto shift :
       {program::first_shift, program::second_shift, library::first_shift, library::second_shift}) {
    auto* slot = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
    REQUIRE(shift(slot) == cudaSuccess);
    REQUIRE(nvshmem_int_g(slot, nvshmem_my_pe()) == previous_pe() + 1);
    nvshmem_free(slot);
  }
#endif
}

void finish() {
  require_working_job();
  nvshmem_finalize();
  REQUIRE(!is_running());
}

// This has to come first, while the process has no CUDA context.
void defer_the_choice_of_device() {
  REQUIRE(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
  nvshmem_init();
  const int me = nvshmem_my_pe();
  const int node_rank = nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE);
  const int node_size = nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE);
  REQUIRE(me >= 0 && me < nvshmem_n_pes());
  REQUIRE(node_rank >= 0 && node_rank < node_size);
  REQUIRE(nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
  choose_gpu();
  nvshmem_free(nvshmem_malloc(1));
  REQUIRE(is_running());
  REQUIRE(nvshmemx_init_status() != NVSHMEM_STATUS_LIMITED_MPG);
  REQUIRE(nvshmem_team_translate_pe(NVSHMEMX_TEAM_NODE, node_rank, NVSHMEM_TEAM_WORLD) == me);
  REQUIRE(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == node_size);
  finish();
}

// With a context, as the GPU program has by now, init completes in one step.
void finish_init_by_each_call() {
#ifndef WITH_KERNELS
  using Finisher = void (*)();
  for (const Finisher finisher : std::initializer_list<Finisher>{
           [] { nvshmem_free(nvshmem_calloc(1, 1)); }, [] { nvshmem_free(nvshmem_align(8, 8)); },
           nvshmem_barrier_all, nvshmem_sync_all, [] { nvshmemx_barrier_all_on_stream(nullptr); },
           [] { nvshmemx_sync_all_on_stream(nullptr); }}) {
    nvshmem_init();
    REQUIRE(!is_running());
    finisher();
    REQUIRE(is_running());
    finish();
  }
#endif
  nvshmem_init();
  nvshmem_finalize();
  REQUIRE(!is_running());
}

void count_inits() {
  int provided = -1;
  REQUIRE(nvshmem_init_thread(NVSHMEM_THREAD_MULTIPLE, &provided) == 0);
  REQUIRE(provided == NVSHMEM_THREAD_MULTIPLE);
  auto* kept = static_cast<int*>(nvshmem_malloc(sizeof(int)));
  nvshmem_int_p(kept, 7, next_pe());
  nvshmem_init();
  REQUIRE(nvshmemx_init_attr(0, nullptr) == 0);
  nvshmem_finalize();
  nvshmem_finalize();
  REQUIRE(is_running());
  nvshmem_barrier_all();
  REQUIRE(nvshmem_int_g(kept, nvshmem_my_pe()) == 7);
  provided = -1;
  nvshmem_query_thread(&provided);
  REQUIRE(provided == NVSHMEM_THREAD_MULTIPLE);
  finish();
}

nvshmemx_init_attr_t uninitialised_attributes() {
  nvshmemx_init_attr_t attributes;
  std::memset(&attributes, 0xa5, sizeof attributes);
  return attributes;
}

void start_the_host_library_alone() {
  nvshmemx_init_attr_t attributes = uninitialised_attributes();
  REQUIRE(nvshmemx_hostlib_init_attr(0, &attributes) == 0);
  REQUIRE(shift_round_ring(nvshmem_my_pe()) == previous_pe());
  nvshmemx_hostlib_finalize();
  REQUIRE(!is_running());
}

// The launcher's job carries the id to a second job, whose ranks run the other way.
void start_from_a_unique_id() {
  nvshmemx_uniqueid_t own = NVSHMEMX_UNIQUEID_INITIALIZER;
  REQUIRE(nvshmemx_get_uniqueid(&own) == 0);  // All but one of these go unused.
  nvshmem_init();
  const int count = nvshmem_n_pes();
  const int rank = count - 1 - nvshmem_my_pe();
  void* carrier = nvshmem_malloc(sizeof own);
  nvshmem_putmem(carrier, &own, sizeof own, nvshmem_my_pe());
  nvshmem_barrier_all();

  nvshmemx_uniqueid_t shared = NVSHMEMX_UNIQUEID_INITIALIZER;
  nvshmemx_init_attr_t attributes = uninitialised_attributes();
  REQUIRE(nvshmemx_set_attr_uniqueid_args(rank, count, &shared, &attributes) == 0);
  nvshmem_getmem(&shared, carrier, sizeof shared, count - 1);  // The attributes hold a pointer.
  nvshmem_finalize();

  REQUIRE(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) == 0);
  REQUIRE(nvshmem_my_pe() == rank && nvshmem_n_pes() == count);
  finish();
}

void end_the_job(const std::string& how) {
  nvshmem_init();
  choose_gpu();
  auto* never_set = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  const bool ends_it = nvshmem_my_pe() == nvshmem_n_pes() - 1;
#ifdef WITH_KERNELS
  if (how == "bad-queue") program::put_on_bad_queue(never_set);
  if (how == "kernel-exit") program::exit_or_wait(ends_it, kExitStatus, never_set);
#endif
  if (ends_it && how == "exit") nvshmem_global_exit(kExitStatus);
  nvshmem_int_wait_until(never_set, NVSHMEM_CMP_NE, 0);
}

}  // namespace
}  // namespace conformance

int main(int argc, char** argv) {
  using namespace conformance;
#ifdef WITH_KERNELS
  if (int devices = 0; cudaGetDeviceCount(&devices) != cudaSuccess) {
    std::puts("skipped: no GPU");
    return 77;
  }
#endif
  if (argc > 1) {
    end_the_job(argv[1]);
    return 1;
  }
  defer_the_choice_of_device();
  finish_init_by_each_call();
  count_inits();
  start_the_host_library_alone();
  start_from_a_unique_id();
  return 0;
}
