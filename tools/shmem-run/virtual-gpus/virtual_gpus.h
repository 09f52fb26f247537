/* The library that `shmem-run --virtual-gpus N` preloads. With G real GPUs, it translates each
 * device ordinal i below N to i mod G.
 *
 * It translates only the program's own calls. The CUDA runtime's calls to the driver still see the
 * real GPUs, since those two share private state about them. It is written in C, so that it loads
 * no libstdc++ into programs that bring their own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VIRTUAL_GPUS_VARIABLE "SHMEM_RUN_VIRTUAL_GPUS"

/* What must be done for a call, apart from translating its arguments. */
enum action {
  FORWARD,
  COUNT,
  SET_DEVICE,
  GET_DEVICE,
  POINTER_ATTRIBUTES,
  ATTRIBUTE,
  PROPERTIES,
  CAN_ACCESS_PEER,
  PEER_ATTRIBUTE,
  SWITCH_PEER_ACCESS,
  LOOK_UP,
};

/* An argument that points to structs with a CUmemLocation in each. */
struct locations {
  uint8_t argument, bytes, offset;
  bool counted; /* The next argument says how many there are. */
};

/* Describes a CUDA function that takes or returns an ordinal. All such functions have at most six
 * arguments, which are passed in integer registers, so each can be called as an any_function. */
struct call {
  const char* name;
  enum action action;
  uint8_t ordinals; /* A bit for each argument that is an ordinal. */
  /* A bit for each argument that is a CUmemLocation. Before CUDA 13, the runtime's functions
   * without _v2 take an ordinal there. */
  uint8_t by_value;
  struct locations by_pointer;
  int since; /* The version from which cuGetProcAddress gives this variant. */
};
typedef int any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* Pairs a call with the function that implements it in one library. */
struct binding {
  const struct call* call;
  any_function* original;
  const void* requester; /* Load address of the object that looked it up, or null if linked. */
  bool cuda_13;          /* The function is from a runtime of that version or later. */
};

/* A function that the runtime has had since CUDA 13, by which its version is told. */
#define CUDA_13_MARK "cudaMemGetMemPool"

/* calls.c */
const struct call* call_named(const char* symbol);
const struct call* call_for_version(const char* plain_name, int version);
bool is_runtime_call(const struct call* call);
bool is_nvml_call(const struct call* call);

/* ordinals.c */
int translate_call(uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4,
                   uintptr_t a5, const struct binding* binding);
void note_lookup(const char* name, const void* requester);

/* thunks.c. Both return null, or why they failed. */
const char* make_thunk(struct binding binding, void** thunk);
const char* hook_function(struct binding binding);

/* static_runtimes.c */
void hook_static_runtimes(void);
bool program_was_hooked(void);

/* interpose.c */
void* next_dlsym(void* handle, const char* name);
const void* base_of(const void* address);
