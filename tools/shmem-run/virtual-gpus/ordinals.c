/* Translates a call's virtual ordinals to real ones, calls CUDA, and translates its results. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "virtual_gpus.h"

/* The runtime and the driver give these the same numbers. */
enum {
  kSuccess = 0,
  kOutOfMemory = 2,
  kLocationIsDevice = 1,
  kPerformanceRank = 1,
  kSmCount = 16,
  kArguments = 6
};

/* Where cudaDeviceProp has multiProcessorCount, counted in ints. */
enum { kSmCountBeforeCuda13 = 97, kSmCountSinceCuda13 = 96 };

struct location {
  int type, id;
};

/* The loaded objects that contain a CUDA runtime. */
struct runtime {
  const void* base;
  struct runtime* next;
};
static struct runtime* _Atomic runtimes;

static _Thread_local int chosen_ordinal = -1;

static int virtual_count(void) {
  static atomic_int count;
  if (count == 0) {
    const char* text = getenv(VIRTUAL_GPUS_VARIABLE);
    count = text != NULL ? atoi(text) : 0;
  }
  return count;
}

/* Reads the variable at load time, before the program can change its environment. */
__attribute__((constructor)) static void read_variable(void) { virtual_count(); }

/* Returns zero if CUDA or NVML is not initialised. The program's call then fails as usual. */
static int real_count(const struct call* call) {
  static atomic_int counts[2];
  const bool nvml = is_nvml_call(call);
  if (counts[nvml] != 0) return counts[nvml];
  void* library = dlopen(nvml ? "libnvidia-ml.so.1" : "libcuda.so.1", RTLD_LAZY | RTLD_NODELETE);
  if (library == NULL) return 0;
  int (*init)(unsigned) = is_runtime_call(call) ? next_dlsym(library, "cuInit") : NULL;
  int (*get_count)(int*) = next_dlsym(library, nvml ? "nvmlDeviceGetCount_v2" : "cuDeviceGetCount");
  int count = 0;
  /* The runtime would call cuInit next anyway. A user of the driver API must have called it. */
  if (init != NULL) init(0);
  if (get_count != NULL && get_count(&count) == kSuccess) counts[nvml] = count;
  dlclose(library);
  return counts[nvml];
}

static int real_ordinal(const struct call* call, int ordinal) {
  if (ordinal <= 0 || ordinal >= virtual_count()) return ordinal;
  const int count = real_count(call);
  return count > 0 ? ordinal % count : ordinal;
}

/* Several ordinals map to one real GPU. This prefers the one that the thread gave cudaSetDevice. */
static int virtual_ordinal(const struct call* call, int real) {
  return chosen_ordinal >= 0 && real_ordinal(call, chosen_ordinal) == real ? chosen_ordinal : real;
}

static void translate_location(const struct call* call, void* bytes) {
  struct location location;
  memcpy(&location, bytes, sizeof location);
  if (location.type == kLocationIsDevice) location.id = real_ordinal(call, location.id);
  memcpy(bytes, &location, sizeof location);
}

static void translate_values(const struct binding* binding, uintptr_t* arguments) {
  const struct call* call = binding->call;
  const bool takes_ordinal = call->by_value != 0 && is_runtime_call(call) && !binding->cuda_13 &&
                             !strstr(call->name, "_v2");
  const unsigned ordinals = call->ordinals | (takes_ordinal ? call->by_value : 0U);
  for (int i = 0; i < kArguments; ++i) {
    if (ordinals >> i & 1) {
      arguments[i] = (unsigned)real_ordinal(call, (int)arguments[i]);
    } else if (call->by_value >> i & 1) {
      translate_location(call, &arguments[i]);
    }
  }
}

/* The program's structs are const, so the call gets copies. */
static int forward(const struct binding* binding, uintptr_t* a) {
  const struct locations in = binding->call->by_pointer;
  const size_t count = in.bytes == 0 || a[in.argument] == 0 ? 0
                       : in.counted                         ? a[in.argument + 1]
                                                            : 1;
  char* copies = NULL;
  if (count != 0) {
    copies = calloc(count, in.bytes);
    if (copies == NULL) return kOutOfMemory;
    memcpy(copies, (const void*)a[in.argument], count * in.bytes);
    for (size_t i = 0; i < count; ++i) {
      translate_location(binding->call, copies + i * in.bytes + in.offset);
    }
    a[in.argument] = (uintptr_t)copies;
  }
  const int status = binding->original(a[0], a[1], a[2], a[3], a[4], a[5]);
  free(copies);
  return status;
}

static bool holds_runtime(const void* base) {
  for (const struct runtime* known = runtimes; known != NULL; known = known->next) {
    if (known->base == base) return true;
  }
  return false;
}

/* Recognises a CUDA runtime, even a stripped one such as cuBLAS's, by its look-up of
 * cuGetExportTable, which gives the driver's private functions. */
void note_lookup(const char* name, const void* requester) {
  if (requester == NULL || strcmp(name, "cuGetExportTable") != 0 || holds_runtime(requester))
    return;
  struct runtime* added = malloc(sizeof *added);
  if (added == NULL) abort();
  *added = (struct runtime){requester, runtimes};
  while (!atomic_compare_exchange_weak(&runtimes, &added->next, added)) continue;

  if (requester == base_of((const void*)getauxval(AT_PHDR)) && !program_was_hooked()) {
    fprintf(stderr,
            "shmem-run: %s sees only the real GPUs, because its static CUDA runtime has no symbols;"
            " do not strip it, or link it with -cudart shared\n",
            program_invocation_short_name);
  }
}

static int wrap_found_function(const struct binding* lookup, const char* name, void** function,
                               int version) {
  note_lookup(name, lookup->requester);
  const struct call* call = call_for_version(name, version);
  if (call == NULL || *function == NULL) return kSuccess;
  const struct binding found = {
      .call = call, .original = *function, .requester = lookup->requester};
  return make_thunk(found, function) == NULL ? kSuccess : kOutOfMemory;
}

static bool share_a_gpu(const struct call* call, int one, int other) {
  return one != other && real_ordinal(call, one) == real_ordinal(call, other);
}

/* CUDA refuses peer access from a GPU to itself, but two ordinals of one GPU do have full access to
 * each other. So such calls are answered here. Returns false for any other call. */
static bool answer_peer_query(const struct call* call, const uintptr_t* a) {
  if (call->action == SWITCH_PEER_ACCESS) {
    return share_a_gpu(call, chosen_ordinal > 0 ? chosen_ordinal : 0, (int)a[0]);
  }
  const bool can = call->action == CAN_ACCESS_PEER && share_a_gpu(call, (int)a[1], (int)a[2]);
  const bool has = call->action == PEER_ATTRIBUTE && share_a_gpu(call, (int)a[2], (int)a[3]);
  if (!(can || has) || a[0] == 0) return false;
  *(int*)a[0] = can || (int)a[1] != kPerformanceRank;
  return true;
}

static bool is_from_a_runtime(const struct binding* binding) {
  const struct call* call = binding->call;
  return !is_runtime_call(call) && !is_nvml_call(call) && holds_runtime(binding->requester);
}

/* Programs use the SM count to size grids that wait for other PEs. Each ordinal reports only its
 * share of the SMs, so that all such grids on one real GPU can be resident at once. */
static void share_sms(const struct binding* binding, int* sms) {
  const int gpus = real_count(binding->call);
  if (is_from_a_runtime(binding) || gpus == 0 || gpus >= virtual_count()) return;
  const int share = *sms / ((virtual_count() + gpus - 1) / gpus);
  *sms = share > 0 ? share : 1;
}

int translate_call(uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4,
                   uintptr_t a5, const struct binding* binding) {
  const struct call* call = binding->call;
  uintptr_t arguments[kArguments] = {a0, a1, a2, a3, a4, a5};
  if (answer_peer_query(call, arguments)) return kSuccess;
  translate_values(binding, arguments);
  const int status = forward(binding, arguments);
  if (status != kSuccess) return status;

  int* result = (int*)a0;
  switch (call->action) {
    case COUNT:
      if (!is_from_a_runtime(binding) && *result > 0 && *result < virtual_count())
        *result = virtual_count();
      break;
    case ATTRIBUTE:
      if ((int)a1 == kSmCount) share_sms(binding, result);
      break;
    case PROPERTIES:
      share_sms(binding, result + (binding->cuda_13 ? kSmCountSinceCuda13 : kSmCountBeforeCuda13));
      break;
    case SET_DEVICE: chosen_ordinal = (int)a0; break;
    case GET_DEVICE: *result = virtual_ordinal(call, *result); break;
    case POINTER_ATTRIBUTES: /* The device is the struct's second int. */
      result[1] = virtual_ordinal(call, result[1]);
      break;
    case LOOK_UP: return wrap_found_function(binding, (const char*)a0, (void**)a1, (int)a2);
    default: break;
  }
  return kSuccess;
}
