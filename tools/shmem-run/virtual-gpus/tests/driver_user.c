/* Reaches the driver by linking, by dlsym and by cuGetProcAddress, and NVML by dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int cuDeviceGetCount(int* count);
int cuMemCreate(void* handle, size_t bytes, const int* properties);
int cuMemSetAccess(void* address, size_t bytes, const int (*list)[3], size_t count);

static void print_count(const char* way, int (*count_gpus)(int*)) {
  int count = 0;
  count_gpus(&count);
  printf("-> %s: %d\n", way, count);
}

int main(void) {
  static const int properties[8] = {1, 0, 1, 3, 0, 0, 0, 3};
  static const int access[3][3] = {{1, 4, 3}, {1, 3, 3}, {3, 4, 3}}; /* The last is a NUMA node. */
  print_count("linked", cuDeviceGetCount);
  int failed = cuMemCreate(NULL, 3, properties) | cuMemSetAccess(NULL, 3, access, 3);

  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  print_count("dlsym", dlsym(driver, "cuDeviceGetCount"));
  int (*get_state)(int) = dlsym(driver, "cuDevicePrimaryCtxGetState");
  failed |= dlerror() != NULL || get_state(3);
  failed |= get_state != dlsym(driver, "cuDevicePrimaryCtxGetState");
  failed |= dlsym(driver, "cuDeviceGetName") != NULL || dlerror() == NULL;
  /* This finds the preloaded library's function only if that library's dlsym keeps the program as
   * the caller. */
  print_count("next", dlsym(RTLD_NEXT, "cuDeviceGetCount"));

  int (*look_up)(const char*, void*, int) = dlsym(driver, "cuGetProcAddress_v2");
  int (*count_gpus)(int*) = NULL;
  int (*create_v2)(void*, unsigned, int) = NULL;
  int (*create_v4)(void*, void*, unsigned, int) = NULL;
  look_up("cuDeviceGetCount", (void*)&count_gpus, 13000);
  look_up("cuCtxCreate", (void*)&create_v2, 3020);
  look_up("cuCtxCreate", (void*)&create_v4, 13000);
  print_count("cuGetProcAddress", count_gpus);
  failed |= create_v2(NULL, 3, 2) | create_v4(NULL, NULL, 3, 3);

  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  int (*get_handle)(int) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
  print_count("NVML", dlsym(nvml, "nvmlDeviceGetCount_v2"));
  return failed | get_handle(4);
}
