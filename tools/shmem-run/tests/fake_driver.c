/* Stands in for libcuda and for NVML, with as many GPUs as FAKE_CUDA_GPUS and FAKE_NVML_GPUS say.
 * Where the variable is unset, that library fails to start. */
#include <stdlib.h>

#pragma GCC visibility push(default)

static int count_from(const char* variable, int* count) {
  const char* text = getenv(variable);
  if (text != NULL) *count = atoi(text);
  return text == NULL;
}

int cuInit(unsigned flags) { return flags != 0; }
int cuDeviceGetCount(int* count) { return count_from("FAKE_CUDA_GPUS", count); }
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(int* count) { return count_from("FAKE_NVML_GPUS", count); }
