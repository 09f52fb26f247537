// PEs that die, leave, or end the job.
#include <atomic>
#include <csignal>
#include <thread>

#include "scenario.hpp"

namespace isomem::faults {

// The arguments say how the faulty PE ends, and what the others are doing meanwhile.
SCENARIO(goes) {
  const std::string& how = args.at(0);
  const std::string& others = args.at(1);
  uint64_t* memory = start();
  nvshmem_barrier_all();
  if (is_faulty_pe()) {
    if (how == "forked_and_killed" && fork() == 0) {
      close(STDOUT_FILENO);
      close(STDERR_FILENO);
      sleep(20);  // It holds the PE's sockets.
      _exit(0);
    }
    print_line("going");
    if (how == "returns") return;
    if (how == "fails") std::exit(3);
    if (how == "quits") _exit(0);
    raise(how == "crashes" ? SIGSEGV : SIGKILL);
  }
  if (others == "barrier") nvshmem_barrier_all();
  if (others == "wait") nvshmem_uint64_wait_until(memory, NVSHMEM_CMP_NE, 0);
  if (others == "finalize") return nvshmem_finalize();
  while (others == "get") nvshmem_uint64_g(memory, kFaultyPe);
  sleep(60);
}

// No PE finalizes. Most exit at once, while PE 0 waits long for PE 1.
SCENARIO(all_return) {
  uint64_t* memory = start();
  if (nvshmem_my_pe() == 0) {
    nvshmem_uint64_wait_until(memory, NVSHMEM_CMP_EQ, 1);
    REQUIRE(nvshmem_uint64_g(memory, kFaultyPe) == 0);
    print_line("done");
  } else if (nvshmem_my_pe() == 1) {
    usleep(std::stoi(args.at(0)) * 1000);
    nvshmem_uint64_p(memory, 1, 0);
  }
}

// The faulty PE leaves, and the others poll until the gate opens.
SCENARIO(polls) {
  const std::string& how = args.at(0);
  uint64_t* memory = start();
  if (is_faulty_pe()) return;
  for (size_t turn = 0; !is_gate_open(); ++turn, usleep(1000)) {
    if (how == "test") nvshmem_uint64_test(memory + turn % 64, NVSHMEM_CMP_EQ, 1);
    if (how == "any") nvshmem_uint64_test_any(memory, 64, nullptr, NVSHMEM_CMP_EQ, 1);
    if (how == "fetch") nvshmem_signal_fetch(memory);
    if (how == "timed") isomem_uint64_wait_until_for(memory, NVSHMEM_CMP_EQ, 1, 0.01);
    if (how == "barrier") isomem_barrier_for(NVSHMEM_TEAM_WORLD, 0.01);
    if (how == "progress") {
      memory[0] = turn % 50 == 0 ? 1 : 0;
      nvshmem_uint64_test(memory, NVSHMEM_CMP_EQ, 1);
    }
  }
}

// The faulty PE leaves, and each of the others waits for a thread of its own, or with a limit.
SCENARIO(needs_nobody) {
  uint64_t* memory = start();
  if (is_faulty_pe()) return;
  if (args.at(0) == "limit") {
    REQUIRE(isomem_uint64_wait_until_for(memory, NVSHMEM_CMP_EQ, 1, 5) == ISOMEM_ERROR_TIMED_OUT);
    return;
  }
  std::thread helper([&] {
    await_gate();
    nvshmem_uint64_p(memory, 1, nvshmem_my_pe());
  });
  nvshmem_uint64_wait_until(memory, NVSHMEM_CMP_EQ, 1);
  helper.join();
}

SCENARIO(global_exit) {
  start();
  std::printf("PE %d: buffered\n", nvshmem_my_pe());
  nvshmem_barrier_all();
  if (is_faulty_pe()) nvshmem_global_exit(std::stoi(args.at(0)));
  if (nvshmem_my_pe() == 0) sleep(60);
  nvshmem_barrier(NVSHMEM_TEAM_WORLD);
  print_line("ran on");
}

SCENARIO(survives) {
  int last_status = 0;
  isomem_set_error_handler(
      [](void* kept, const char*, int status, const char*) { *static_cast<int*>(kept) = status; },
      &last_status);
  uint64_t* memory = start();
  nvshmem_team_t rest = NVSHMEM_TEAM_INVALID;
  REQUIRE(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, kFaultyPe, nullptr, 0, &rest) == 0);
  nvshmem_uint64_p(memory, 1, 77);
  REQUIRE(last_status == NVSHMEMX_ERROR_INVALID_VALUE && isomem_failed_pes(nullptr, 0) == 0);
  if (!is_faulty_pe()) {
    nvshmem_uint64_atomic_inc(memory + 4, kFaultyPe);
  } else {
    nvshmem_uint64_wait_until(memory + 4, NVSHMEM_CMP_EQ, kFaultyPe);
    raise(SIGKILL);
  }

  nvshmem_uint64_wait_until(memory, NVSHMEM_CMP_EQ, 5);
  REQUIRE(last_status == ISOMEM_ERROR_PEER_FAILED);
  REQUIRE(isomem_uint64_wait_until_for(memory, NVSHMEM_CMP_EQ, 5, 60) == ISOMEM_ERROR_PEER_FAILED);
  int failed[2] = {};
  REQUIRE(isomem_failed_pes(failed, 2) == 1 && failed[0] == kFaultyPe);

  isomem_resume();
  if (nvshmem_my_pe() == 0) usleep(200000);
  memory[1] = 10;
  REQUIRE(nvshmem_uint64_sum_reduce(rest, memory + 2, memory + 1, 1) == 0);
  print_line("the rest sum to " + std::to_string(memory[2]));
  REQUIRE(nvshmem_barrier(NVSHMEM_TEAM_WORLD) == ISOMEM_ERROR_PEER_FAILED);
  nvshmem_finalize();
  REQUIRE(nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
}

// The sample of docs/failures.md. Over a network, a call fails before the monitor knows why.
SCENARIO(asks_who_failed) {
  static std::atomic<int> last_status = 0;
  isomem_set_error_handler(
      [](void*, const char*, int status, const char*) { last_status = status; }, nullptr);
  uint64_t* memory = start();
  if (is_faulty_pe()) {
    nvshmem_uint64_wait_until(memory, NVSHMEM_CMP_EQ, nvshmem_n_pes() - 1);
    raise(SIGKILL);
  }
  nvshmem_uint64_atomic_inc(memory, kFaultyPe);
  while (last_status == 0) nvshmem_uint64_g(memory, kFaultyPe);
  if (nvshmem_my_pe() == 0) {
    int failed = -1;
    REQUIRE(isomem_failed_pes(&failed, 1) == 1 && failed == kFaultyPe);
  }
  isomem_resume();
  REQUIRE(isomem_uint64_wait_until_for(memory, NVSHMEM_CMP_EQ, 9, 0.7) == ISOMEM_ERROR_TIMED_OUT);
  print_line("resumed");
  nvshmem_finalize();
}

// Runs until it is killed, and finalizes and initialises again from time to time.
SCENARIO(churn) {
  std::printf("process %s %d\n", std::getenv("SHMEM_RUN_PE"), getpid());
  std::fflush(stdout);
  while (true) {
    uint64_t* memory = start();
    const int next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
    for (uint64_t round = 1; round <= std::stoull(args.at(0)); ++round) {
      nvshmem_uint64_put_signal(memory + 8, memory + 16, 8, memory, round, NVSHMEM_SIGNAL_SET,
                                next);
      nvshmem_signal_wait_until(memory, NVSHMEM_CMP_GE, round);
      nvshmem_uint64_atomic_fetch_inc(memory + 1, next);
      nvshmem_uint64_sum_reduce(NVSHMEM_TEAM_WORLD, memory + 24, memory + 32, 8);
      nvshmem_free(nvshmem_malloc(round % 16 << 18));
      nvshmem_barrier_all();
    }
    nvshmem_finalize();
  }
}

}  // namespace isomem::faults
