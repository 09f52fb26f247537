// Nested and concurrent inits, what init changes in the process, and finalize in exit handlers.
#include <nvshmemx.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <future>

#include "scenario.hpp"

namespace isomem::faults {
namespace {

int init_with(const nvshmemx_uniqueid_t& id, int rank, int count) {
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  REQUIRE(nvshmemx_set_attr_uniqueid_args(rank, count, &id, &attributes) == 0);
  return nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
}

nvshmemx_uniqueid_t own_id() {
  nvshmemx_uniqueid_t id;
  REQUIRE(nvshmemx_get_uniqueid(&id) == 0);
  return id;
}

nvshmemx_uniqueid_t shared_id(uint64_t* memory) {
  nvshmemx_uniqueid_t id = own_id();
  std::memcpy(memory, &id, sizeof id);
  nvshmem_barrier_all();
  nvshmem_getmem(&id, memory, sizeof id, 0);
  nvshmem_barrier_all();
  return id;
}

}  // namespace

// For three PEs.
SCENARIO(nests) {
  uint64_t* memory = start();
  const int me = nvshmem_my_pe();
  REQUIRE(init_with(own_id(), 0, 1) == NVSHMEMX_ERROR_INVALID_VALUE);
  // PE 0 keeps its rank, and is refused all the same.
  REQUIRE(init_with(shared_id(memory), (3 - me) % 3, 3) == NVSHMEMX_ERROR_INVALID_VALUE);
  const nvshmemx_uniqueid_t id = shared_id(memory);
  REQUIRE(init_with(id, me, 3) == 0);
  REQUIRE(init_with(id, me, 3) == 0);
  REQUIRE(init_with(id, me, 4) == NVSHMEMX_ERROR_INVALID_VALUE);
  for (int inits = 3; inits > 0; --inits) {
    REQUIRE(nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED);
    nvshmem_finalize();
  }
  REQUIRE(nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
}

// For four processes. They form two jobs, and then each pairs with a PE of the other.
SCENARIO(nests_across_jobs) {
  uint64_t* memory = start();
  const int me = nvshmem_my_pe();
  nvshmemx_uniqueid_t ids[4];
  for (nvshmemx_uniqueid_t& id : ids) id = shared_id(memory);
  nvshmem_finalize();
  REQUIRE(init_with(ids[me / 2], me % 2, 2) == 0);
  REQUIRE(init_with(ids[me == 0 || me == 3 ? 2 : 3], me % 2, 2) == NVSHMEMX_ERROR_INVALID_VALUE);
  nvshmem_finalize();
}

SCENARIO(threads_as_pes) {
  const nvshmemx_uniqueid_t id = own_id();
  std::future<int> other = std::async(std::launch::async, [&] { return init_with(id, 1, 2); });
  REQUIRE(init_with(id, 0, 2) == NVSHMEMX_ERROR_INVALID_VALUE);
  REQUIRE(other.get() == NVSHMEMX_ERROR_INVALID_VALUE);
  REQUIRE(init_with(own_id(), 0, 1) == 0);
  nvshmem_finalize();
}

// With "mremap", the memory calls must be the system's too.
SCENARIO(keeps_the_process) {
  struct sigaction before[NSIG] = {};
  for (int number = 1; number < NSIG; ++number) sigaction(number, nullptr, &before[number]);
  start();
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction after {};
    sigaction(number, nullptr, &after);
    REQUIRE(after.sa_handler == before[number].sa_handler);
  }
  if (args.at(0) == "mremap") {
    const size_t page = getpagesize();
    auto* from =
        static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mremap(from, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, from + page) == from + page);
  }
  nvshmem_finalize();
}

// The handler is set up before init, so it runs after the library's and the bootstrap's.
SCENARIO(finalizes_at_exit) {
  static void* memory = nullptr;
  std::atexit([] {
    if (memory != nullptr) nvshmem_free(memory);
    nvshmem_finalize();
    std::puts("finalized");
  });
  nvshmem_init();
  if (args.at(0) == "allocates") memory = nvshmem_malloc(8);
  if (is_faulty_pe()) usleep(1500000);
}

// The first two arguments say where the faulty PE and the others finalize: in "main", in an exit
// handler that was registered "before" or "after" init, or "never". With "fails", the faulty PE
// exits with status 3.
SCENARIO(finalizes_unevenly) {
  static std::string where;
  const auto has = [&](const char* word) { return std::ranges::count(args, word) != 0; };
  static constexpr auto kFinalizeIn = [](const char* here) {
    if (where != here) return;
    nvshmem_finalize();
    std::puts("finalized");
  };
  std::atexit([] { kFinalizeIn("before"); });
  nvshmem_init();
  if (!has("only_joins")) REQUIRE(nvshmem_malloc(8) != nullptr);
  std::atexit([] { kFinalizeIn("after"); });
  where = args.at(is_faulty_pe() ? 0 : 1);
  if (is_faulty_pe() && has("fails")) std::exit(3);
  kFinalizeIn("main");
}

}  // namespace isomem::faults
