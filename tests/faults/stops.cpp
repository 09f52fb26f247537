// Work that goes on while the script stops and continues the PEs.
#include "scenario.hpp"

namespace isomem::faults {

// For two PEs. Once the gate opens, PE 0 sends more than the sockets' buffers hold.
SCENARIO(floods) {
  constexpr size_t kWords = 4 << 20;
  uint64_t* memory = start(kWords);
  if (nvshmem_my_pe() == 0) memory[kWords - 1] = 7;
  print_line("process " + std::to_string(getpid()));
  await_gate();
  if (nvshmem_my_pe() == 0) nvshmem_uint64_put(memory, memory, kWords, 1);
  nvshmem_barrier_all();
  REQUIRE(memory[kWords - 1] == 7);
  nvshmem_finalize();
}

// For two PEs. PE 0 waits for PE 1, in init or in a barrier.
SCENARIO(awaits) {
  const bool is_late = std::getenv("SHMEM_RUN_PE") == std::string("1");
  if (args.at(0) == "barrier") start();
  std::printf("PE %d: process %d\n", static_cast<int>(is_late), getpid());
  std::fflush(stdout);
  if (is_late) await_gate();
  nvshmem_init();
  nvshmem_barrier_all();
}

}  // namespace isomem::faults
