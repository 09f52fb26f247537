/* Entry points of the host library that Isomem's own headers call. They are not for programs. */
#ifndef ISOMEM_API_EXTENSIONS_H
#define ISOMEM_API_EXTENSIONS_H

#include <isomem/api/types.h>

ISOMEM_BEGIN_C

/* Each file that includes these headers reports their version, so that init can reject a library
 * that is too old. The reference is weak, so a file that uses only constants need not link the
 * library. */
ISOMEM_EXPORT void isomem_note_client(uint32_t abi_version) __attribute__((weak));

#if !defined(ISOMEM_BUILDING_LIBRARY) && !defined(__CUDA_ARCH__)
__attribute__((constructor)) static void isomem_announce_client(void) {
  if (isomem_note_client != NULL) isomem_note_client(ISOMEM_ABI_VERSION);
}
#endif

/* Describes one file's device code. The callbacks use the CUDA runtime that the file is linked
 * with. They return null, or the runtime's error message. */
typedef struct isomem_module {
  size_t size;
  const char* (*find_root)(void** address);
  const char* (*find_kernel)(const void* host_stub, void** function);
  int has_ibgda; /* Its ISOMEM_IBGDA_REVISION, or zero. */
} isomem_module;

/* Neither makes a CUDA call, so both are safe before main and after it. */
ISOMEM_EXPORT void isomem_add_module(const isomem_module* module);
ISOMEM_EXPORT void isomem_remove_module(const isomem_module* module);

/* How many times the process has finalized a job. */
ISOMEM_EXPORT uint64_t isomem_finished_jobs(void);

/* How a language binding learns of the errors of its own calls, and interrupts their waits. Unlike
 * isomem_set_error_handler, it affects one thread, and the job still ends when a PE fails. */
typedef struct isomem_caller {
  void* context;
  void (*on_error)(void* context, const char* call, int status, const char* message);
  /* Null, or called often during a long wait of the CPU, which fails if the result is not zero. */
  int (*is_interrupted)(void* context);
  /* Null, or the place in the program that reports name for a call: "main at train.py:12". */
  const char* call_site;
} isomem_caller;

/* Applies to this thread's calls until it is replaced, for example by null. Returns the last. */
ISOMEM_EXPORT const isomem_caller* isomem_set_caller(const isomem_caller* caller);

/* Calls `enqueue` in the PE's CUDA context. What that puts on `stream` runs after the team's
 * earlier stream collectives and before its later ones, on whichever streams they are. */
ISOMEM_EXPORT int isomem_enqueue_in_team_order(nvshmem_team_t team, isomem_stream stream,
                                               void (*enqueue)(void* context), void* context);

/* For shmem-info and Python: the process's runtime, or null outside a job. */
ISOMEM_EXPORT struct isomem_runtime* isomem_own_runtime(void);

/* A reduction with the program's own operator. */
typedef struct isomem_reduction {
  size_t size;
  size_t element_bytes;
  const void* op;
  /* For the CPU, or null. Sets out[i] = op(a[i], b[i]), where `out` may be `a` or `b`. */
  void (*combine)(const void* op, void* out, const void* a, const void* b, size_t count);
  /* For the GPU, or null. The host stub of a kernel of (isomem_collective_launch, *op). */
  const void* kernel;
  int32_t scatters;
  int32_t queued; /* Not zero: enqueue it on `stream`. Zero: complete it before returning. */
  isomem_stream stream;
  uint32_t id; /* Equal on all PEs: see reduction_id.hpp. */
} isomem_reduction;

ISOMEM_EXPORT int isomem_reduce(const char* call, nvshmem_team_t team, void* dest,
                                const void* source, size_t count,
                                const isomem_reduction* reduction);

ISOMEM_END_C

#endif
