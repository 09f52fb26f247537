/* The runtime component: makes a PE out of a bootstrap, heaps, teams and a proxy. */
#ifndef ISOMEM_ABI_RUNTIME_H
#define ISOMEM_ABI_RUNTIME_H

#include <isomem/abi/bootstrap.h>
#include <isomem/component/team.h>

ISOMEM_BEGIN_C

typedef struct isomem_runtime isomem_runtime;

enum { ISOMEM_MAX_PES = 16384, ISOMEM_STREAM_BARRIERS = 1024 };

typedef struct isomem_runtime_args {
  size_t size;
  const char* bootstrap; /* A plugin's name; null to follow NVSHMEM_BOOTSTRAP, then the launcher. */
  const void* mpi_comm;  /* These four are as in isomem_bootstrap_args. */
  const void* unique_id;
  int32_t rank;
  int32_t count;
} isomem_runtime_args;

enum { ISOMEM_GPU_EXCLUSIVE = 0, ISOMEM_GPU_SHARED_MPS = 1, ISOMEM_GPU_TIME_SLICED = 2 };

/* The PE's state for the SDK. The runtime owns it. The fields from `heap_memory` on are zero
 * until isomem_runtime_complete. */
typedef struct isomem_runtime_view {
  size_t size;
  const isomem_services* services;
  /* For stall reports: a host call that may wait stores its name, a literal, here (relaxed
   * order). */
  const char** last_call;
  int32_t my_pe;
  int32_t n_pes;
  int32_t node_rank;
  int32_t node_size;
  const int32_t* nodes; /* By world rank: equal for PEs of one host. */
  /* All PEs: over the bootstrap at first, and over the world team after completion. */
  const isomem_group* world;

  int32_t heap_memory; /* ISOMEM_MEMORY_* */
  int32_t gpu_sharing; /* ISOMEM_GPU_*: the highest in the job. */
  void* cuda_context;  /* Null with no GPU, as is `device_state`. */
  /* With a device heap its window counts are zero, because the CPU cannot access the heap. */
  const isomem_state* host_state;
  const isomem_state* device_state; /* A host copy, for writing into modules. */
  const struct isomem_heap* heap;
  isomem_teams* teams;
  /* A device address. A barrier of stream memory operations on team t keeps t + 1 in word t %
   * ISOMEM_STREAM_BARRIERS while it waits, and then clears it, so that the host can see a stall. */
  uint64_t* stream_barriers;
  int32_t mps_sharers; /* The most PEs that have one GPU under MPS, or 1. */
  int32_t reserved;
  const char* network; /* As isomem_proxy_description; null in a job with no transport. */
  uint64_t link_bytes_per_second; /* As isomem_proxy_link_bytes_per_second. */
  const char* ibgda;              /* As isomem_ibgda_description; null unless it is in use. */
} isomem_runtime_view;

ISOMEM_EXPORT const char* isomem_runtime_version(void);

ISOMEM_EXPORT isomem_status isomem_runtime_make_unique_id(uint8_t id[ISOMEM_UNIQUE_ID_BYTES],
                                                          isomem_error* error);

/* Collective: reads the settings and joins the job. */
ISOMEM_EXPORT isomem_status isomem_runtime_create(const isomem_runtime_args* args,
                                                  isomem_runtime** out, isomem_error* error);
/* Checks a nested init that names a bootstrap. It is collective over the processes that `args`
 * name, and fails on all unless they are this job's PEs with the same ranks. Pass a null runtime
 * if another thread is still joining a job; then it always fails. */
ISOMEM_EXPORT isomem_status isomem_runtime_check_nested_init(const isomem_runtime* runtime,
                                                             const isomem_runtime_args* args,
                                                             isomem_error* error);
/* What device code the process contains. */
enum { ISOMEM_CODE_FOR_GPU = 1 << 0, ISOMEM_CODE_WITHOUT_IBGDA = 1 << 1 };

/* Collective: chooses the heap's kind and builds the rest. A failure reaches every PE. */
ISOMEM_EXPORT isomem_status isomem_runtime_complete(isomem_runtime* runtime, int device_code,
                                                    isomem_error* error);
/* Collective. */
ISOMEM_EXPORT void isomem_runtime_destroy(isomem_runtime* runtime);

ISOMEM_EXPORT const isomem_runtime_view* isomem_runtime_get_view(const isomem_runtime* runtime);

enum { ISOMEM_CALL_SITE_FRAMES = 3 };

/* Where the program has allocated or freed, for reports. A pointer to one may be null. */
typedef struct isomem_call_site {
  const char* text; /* From a language binding, such as "main at train.py:12"; or else null. */
  uintptr_t return_addresses[ISOMEM_CALL_SITE_FRAMES]; /* The innermost first. Zero ends them. */
} isomem_call_site;

/* Collective, with a barrier. This is realloc; a null `block` makes it malloc, and zero `bytes`
 * free. All PEs fail if their arguments differ. `zeroed` applies only to a new block. */
ISOMEM_EXPORT isomem_status isomem_runtime_reallocate(isomem_runtime* runtime, void* block,
                                                      uint64_t bytes, uint64_t alignment,
                                                      int zeroed, const isomem_call_site* site,
                                                      void** out, isomem_error* error);

ISOMEM_EXPORT isomem_status isomem_runtime_register_buffer(isomem_runtime* runtime, void* address,
                                                           uint64_t bytes, isomem_error* error);
/* A null address means all of them. */
ISOMEM_EXPORT isomem_status isomem_runtime_unregister_buffer(isomem_runtime* runtime, void* address,
                                                             isomem_error* error);

/* Collective, each with a barrier: see isomem_heap_register_buffer and
 * isomem_heap_unregister_buffer. No flags exist. */
ISOMEM_EXPORT isomem_status isomem_runtime_register_symmetric(isomem_runtime* runtime, void* buffer,
                                                              uint64_t bytes, const void* wanted,
                                                              int flags,
                                                              const isomem_call_site* site,
                                                              void** out, isomem_error* error);
ISOMEM_EXPORT isomem_status isomem_runtime_unregister_symmetric(isomem_runtime* runtime,
                                                                void* address, uint64_t bytes,
                                                                const isomem_call_site* site,
                                                                isomem_error* error);

/* Appends a line to the message for each symmetric address in it, which names its allocation. */
ISOMEM_EXPORT void isomem_runtime_name_addresses(isomem_runtime* runtime, isomem_error* error);

/* Collective: returns `count` queue numbers for isomem_request. When the route has no more
 * queues, it reuses earlier ones or the default queue. All PEs fail if their counts differ. */
ISOMEM_EXPORT isomem_status isomem_runtime_create_queues(isomem_runtime* runtime, int32_t* queues,
                                                         size_t count, isomem_error* error);

/* Ends every PE of the job with `status`. Does not return. The first caller's status wins. */
ISOMEM_EXPORT void isomem_runtime_end_job(isomem_runtime* runtime, int status);

/* For an on_exit handler, if the runtime still exists: prints what kernels have reported, and
 * tells the other PEs that this one is leaving. It does not return if the job is ending. */
ISOMEM_EXPORT void isomem_runtime_leave(isomem_runtime* runtime, int status);

/* Registers `release`, which is called on any thread after the abort word is set or cleared. It
 * wakes waiters that cannot see that word, such as stream wait operations, and must not wait for
 * kernels. Null removes it. */
ISOMEM_EXPORT void isomem_runtime_on_abort(isomem_runtime* runtime,
                                           void (*release)(void* context, int is_set),
                                           void* context);

/* Sets `is_interrupted` of the host's hooks. Call it after isomem_runtime_complete, before other
 * threads wait. */
ISOMEM_EXPORT void isomem_runtime_on_long_wait(isomem_runtime* runtime,
                                               int (*is_interrupted)(void));

/* For the whole process. `find` returns the `call_site` of this thread's isomem_caller, or null.
 * The sanitizer then names a host call by that, in place of the native stack. */
ISOMEM_EXPORT void isomem_runtime_set_call_site_finder(const char* (*find)(void));

/* What is known of the work on a PE's GPU. */
enum {
  ISOMEM_GPU_WORK_UNKNOWN = 0,
  ISOMEM_GPU_WORK_NONE = 1,
  ISOMEM_GPU_WORK_NONE_SEEN = 2, /* The default stream has none, and the others were not asked. */
  ISOMEM_GPU_WORK_UNFINISHED = 3,
  ISOMEM_GPU_WORK_QUEUED_COLLECTIVE = 4, /* The last one on `team` has not run. */
  ISOMEM_GPU_WORK_NO_ROOM = 5,           /* Even an empty kernel does not start. */
  ISOMEM_GPU_WORK_FAILED = 6             /* The context has an error, so nothing more will run. */
};

typedef struct isomem_gpu_work {
  int32_t state; /* ISOMEM_GPU_WORK_* */
  int32_t team;
} isomem_gpu_work;

/* Registers `look`, which is called on a thread of its own when a stall report needs the status of
 * this PE while it is not waiting. Unless the job is ending, it must not disturb the program. Null
 * removes it, and waits for a call that is running. */
ISOMEM_EXPORT void isomem_runtime_on_status_query(isomem_runtime* runtime,
                                                  isomem_gpu_work (*look)(void* context,
                                                                          int job_is_ending),
                                                  void* context);

/* Chooses whether this PE survives the failure of another. If so, a failure sets the abort word,
 * and waits give up until isomem_runtime_resume. A later wait for a failed PE sets it again. */
ISOMEM_EXPORT void isomem_runtime_survive_failures(isomem_runtime* runtime, int survive);
ISOMEM_EXPORT void isomem_runtime_resume(isomem_runtime* runtime);
/* Writes up to `capacity` ranks in order, and returns the number of failed PEs. Like
 * isomem_runtime_resume, it first waits until every suspected PE is cleared or declared failed. */
ISOMEM_EXPORT int32_t isomem_runtime_failed_pes(isomem_runtime* runtime, int32_t* pes,
                                                int32_t capacity);
/* Whether a member of `group` has been declared failed. It waits for nothing, so it is cheap. */
ISOMEM_EXPORT int isomem_runtime_has_failed_member(isomem_runtime* runtime,
                                                   const isomem_group* group);

/* Passes `visit` the first warnings that this PE has had, whether or not they were printed. */
ISOMEM_EXPORT void isomem_runtime_list_warnings(isomem_runtime* runtime,
                                                void (*visit)(void* context, const char* text),
                                                void* context);

/* If process `pid` is a PE, passes `visit` a description of its job. The caller needs no job. */
ISOMEM_EXPORT isomem_status isomem_runtime_inspect(int32_t pid,
                                                   void (*visit)(void* context, const char* text),
                                                   void* context, isomem_error* error);

ISOMEM_END_C

#endif
