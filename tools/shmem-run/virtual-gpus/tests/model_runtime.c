/* Stands in for cudart, and finds the driver in the same way. Each call prints its arguments. */
#include "model_runtime.h"

#include <dlfcn.h>
#include <stdio.h>

static int current;

int cudaGetDeviceCount(int* count) {
  int (*look_up)(const char*, void*, int) =
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  int (*count_gpus)(int*) = NULL;
  void* tables = NULL;
  look_up("cuDeviceGetCount", (void*)&count_gpus, 2000);
  look_up("cuGetExportTable", (void*)&tables, 3000);
  count_gpus(count);
  return printf("runtime %d sees %d\n", VERSION, *count) < 0;
}

int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  *value = 132;
  return printf("attribute %d of %d\n", attribute, device) < 0;
}

int cudaGetDeviceProperties(int* words, int device) {
  words[SM_COUNT_WORD] = 132;
  return printf("properties of %d\n", device) < 0;
}

int cudaSetDevice(int device) {
  printf("set %d\n", device);
  if (device < 0 || device >= 2) return 101;
  current = device;
  return 0;
}

int cudaGetDevice(int* device) {
  *device = current;
  return fflush(stdout);
}

int cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  *can = 0;
  return printf("can %d %d\n", device, peer) < 0;
}

int cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return printf("enable %d %u\n", peer, flags) < 0;
}

int cudaMemcpyPeerAsync(void* to, int to_device, void* from, int from_device, size_t bytes,
                        void* stream) {
  return printf("copy %s %d %s %d %zu %s\n", (char*)to, to_device, (char*)from, from_device, bytes,
                (char*)stream) < 0;
}

int cudaMemPrefetchAsync(void* memory, size_t bytes, place where) {
  return printf("prefetch %s %zu %d\n", (char*)memory, bytes, ORDINAL(where)) < 0;
}

#if VERSION >= 13
int cudaMemGetMemPool(void* pool) { return printf("pool %p\n", pool) < 0; }
#endif
