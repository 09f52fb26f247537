/* A program, or a library's function, that uses its rank, 3, as its device ordinal. */
#include <stdio.h>

#include "model_runtime.h"

static void choose(int wanted) {
  const int status = cudaSetDevice(wanted);
  int device = -1;
  cudaGetDevice(&device);
  printf("-> status %d, device %d\n", status, device);
}

__attribute__((visibility("default"))) int main(void) {
  int answer = 0;
  cudaGetDeviceCount(&answer);
  printf("-> %d GPUs\n", answer);
  int properties[100] = {0};
  cudaGetDeviceProperties(properties, 3);
  cudaDeviceGetAttribute(&answer, 16, 3);
  cudaDeviceGetAttribute(properties, 15, 3);
  printf("-> %d and %d SMs, and %d of another\n", properties[SM_COUNT_WORD], answer, properties[0]);
  choose(3);
  choose(5);
  choose(-1);
  for (int peer = 1; peer <= 2; ++peer) {
    cudaDeviceCanAccessPeer(&answer, 3, peer);
    printf("-> peer %d: %d\n", peer, answer);
    cudaDeviceEnablePeerAccess(peer, 3);
  }
  cudaMemcpyPeerAsync("to", 4, "from", 3, 3, "stream");
  cudaMemPrefetchAsync("memory", 3, DEVICE(3));
  return fflush(stdout);
}
