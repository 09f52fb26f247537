// CUDA housekeeping for the examples.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CUDA_CHECK(call) check_cuda(call, #call)

inline void check_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
  std::exit(1);
}

// Test runners read exit status 77 as "skipped".
inline int count_gpus_or_skip() {
  int gpus = 0;
  const cudaError_t status = cudaGetDeviceCount(&gpus);
  if (status == cudaSuccess) return gpus;
  std::fprintf(stderr, "This example needs a GPU: %s\n", cudaGetErrorString(status));
  std::exit(77);
}
