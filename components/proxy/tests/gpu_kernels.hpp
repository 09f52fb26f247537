// Launches of the GPU test's kernels, on the default stream. A `state` is in the GPU's memory, and
// each kernel adds the wrong results that it finds to `*faults`.
#pragma once

#include <isomem/abi/state.h>

namespace isomem::proxy::test {

inline constexpr uint32_t kMaxOperandBytes = 5000;

enum class Operand { kGiven, kShared, kLocal };

// A block fills an operand, puts it to PE 1, clears it, gets it back and checks it.
void launch_round_trip(const isomem_state* state, Operand kind, char* given, uint32_t bytes,
                       uint64_t* faults);

// Fills the GPU. Each thread fetch-adds 1 to PE 1's first word, adds what it fetched to `*sum`,
// and waits until `counter`, which is that word, shows them all. Returns the number of threads.
uint64_t launch_counting(const isomem_state* state, const uint64_t* counter, uint64_t* sum);

// Two blocks, as two PEs, send a payload and an ordered flag to and fro.
void launch_ping_pong(const isomem_state* first, const isomem_state* second, uint32_t words,
                      uint32_t rounds, uint64_t* faults);

// Fills the GPU with threads that wait until `flag` is not zero.
void launch_waiting(const isomem_state* state, const uint64_t* flag);

struct Flood {
  uint32_t blocks;
  uint32_t threads;
  uint32_t puts_each;
  uint32_t stride_words;
  uint32_t heap_words;  // A power of two.
  bool flushes;
};
// Every thread puts 8-byte values to PE 1.
void launch_flood(const isomem_state* state, const Flood& flood);

// One thread makes one request many times.
void launch_repeated(const isomem_state* state, const isomem_request& request, uint32_t times);

}  // namespace isomem::proxy::test
