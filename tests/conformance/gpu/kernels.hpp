// What the .cu files offer to the rest of the GPU program.
#pragma once

#include "harness/function.hpp"

namespace conformance {

// A few types in all three device forms in one kernel, for the tests that vary their arguments.
Table mixed_table();

// Every name, but of the reductions only a few.
Table every_name_table();

// Every reduction. It takes minutes to compile, so only conformance_gpu_full has it.
__attribute__((weak)) Table every_reduction_table();

struct Rendezvous {
  unsigned arrived;    // Blocks that started.
  unsigned met;        // Blocks that saw all the others running.
  unsigned from_peer;  // The previous PE's rank plus one, as put by its kernel.
  unsigned after_barrier;
};

// Takes a pointer to a symmetric Rendezvous. All its blocks must be resident at once.
const void* rendezvous_kernel();

}  // namespace conformance
