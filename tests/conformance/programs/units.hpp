// Two CUDA files, each built twice: with -rdc into the program, and without into a shared library.
#pragma once

#include <cuda_runtime.h>

// A shift's kernel puts this PE's rank plus one in the next PE's slot, and then does a barrier.
#define DECLARE_UNITS(binary)                                                 \
  namespace conformance::binary {                                             \
  __attribute__((visibility("default"))) cudaError_t first_shift(int* slot);  \
  __attribute__((visibility("default"))) cudaError_t second_shift(int* slot); \
  void exit_or_wait(bool exits, int status, int* never_set);                  \
  void put_on_bad_queue(int* never_set);                                      \
  }

DECLARE_UNITS(program)
DECLARE_UNITS(library)
