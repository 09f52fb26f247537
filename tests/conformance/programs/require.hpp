// For programs that start and stop the library themselves, and so cannot be part of the suite.
#pragma once

#include <nvshmem.h>

#include <cstdio>
#include <cstdlib>

#define REQUIRE(condition) ::conformance::require(condition, #condition, __FILE__, __LINE__)

namespace conformance {

// The launcher ends the other PEs.
inline void require(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  std::printf("%s:%d: not true: %s\n", file, line, condition);
  std::fflush(stdout);
  std::_Exit(1);
}

inline int next_pe() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
inline int previous_pe() { return (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }

// Passes `label` round the ring, and gives the previous PE's.
inline int shift_round_ring(int label) {
  auto* slot = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  REQUIRE(slot != nullptr);
  nvshmem_int_p(slot, label, next_pe());
  nvshmem_barrier_all();
  const int received = nvshmem_int_g(slot, nvshmem_my_pe());
  nvshmem_free(slot);
  return received;
}

}  // namespace conformance
