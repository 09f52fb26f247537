// A library that is opened with dlopen, and has a CUDA runtime of its own.
#include "kernels.cuh"

extern "C" ISOMEM_EXPORT int run_pass_on(int* slots, int value) {
  pass_on<<<1, 64>>>(slots, value);
  const cudaError_t launch = cudaGetLastError();
  return launch != cudaSuccess ? launch : cudaDeviceSynchronize();
}
