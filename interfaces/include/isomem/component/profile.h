/* The profile component: records a PE's calls, marks them for NVTX, and writes a job's profile. */
#ifndef ISOMEM_ABI_PROFILE_H
#define ISOMEM_ABI_PROFILE_H

#include <isomem/component/runtime.h>

ISOMEM_BEGIN_C

typedef struct isomem_profile isomem_profile;

enum {
  ISOMEM_PURPOSE_INIT = 0,
  ISOMEM_PURPOSE_RESOURCES = 1, /* Memory and teams. */
  ISOMEM_PURPOSE_LAUNCH = 2,
  ISOMEM_PURPOSE_COLLECTIVE = 3,
  ISOMEM_PURPOSE_WAIT = 4,
  ISOMEM_PURPOSE_TEST = 5,
  ISOMEM_PURPOSE_ORDER = 6,
  ISOMEM_PURPOSE_FETCH = 7,
  ISOMEM_PURPOSE_UPDATE = 8, /* An atomic that fetches nothing, or a signal. */
  ISOMEM_PURPOSE_TRANSFER = 9,
  ISOMEM_PURPOSE_TRANSFER_NBI = 10
};

enum {
  ISOMEM_CALL_ON_STREAM = 1 << 0,  /* On `stream`. */
  ISOMEM_CALL_SENDS = 1 << 1,      /* A message of `traffic` and `bytes`, with `pe`. */
  ISOMEM_CALL_SIGNALS = 1 << 2,    /* A signal to `pe`. */
  ISOMEM_CALL_COLLECTIVE = 1 << 3, /* A collective of `team`, `shape` and `bytes`. */
  ISOMEM_CALL_TIMED = 1 << 4       /* With MEETS: a barrier or sync that has a time limit. */
};

/* One host or stream call. Its arguments have not been checked. */
typedef struct isomem_call {
  size_t size;
  uint32_t purpose; /* ISOMEM_PURPOSE_* */
  uint32_t flags;   /* ISOMEM_CALL_* */
  uint64_t bytes;
  int32_t traffic; /* ISOMEM_TRAFFIC_* */
  int32_t pe;
  const void* dest; /* These two are for a contiguous copy. */
  const void* source;
  int32_t team;
  uint64_t shape;   /* As in isomem_arrival. */
  const char* name; /* A literal. */
  void* stream;
  uint64_t started_ns; /* By CLOCK_MONOTONIC, or zero for now. */
} isomem_call;

/* What the component keeps while a call lasts. */
typedef struct isomem_span {
  uint64_t words[16];
} isomem_span;

enum {
  ISOMEM_ENDING_FINALIZE = 1,
  ISOMEM_ENDING_EXIT = 2, /* The process leaves without finalize. */
  ISOMEM_ENDING_JOB = 3   /* It is about to end every PE. */
};

ISOMEM_EXPORT const char* isomem_profile_version(void);

/* Collective, once the job is joined. It gives null unless a setting asks for a profile or NVTX. */
ISOMEM_EXPORT isomem_status isomem_profile_create(const isomem_runtime_view* view,
                                                  isomem_profile** out, isomem_error* error);
/* Collective, once the runtime is complete. Gives where kernels are to count, or null. */
ISOMEM_EXPORT isomem_status isomem_profile_attach(isomem_profile* profile, isomem_traffic** traffic,
                                                  isomem_error* error);

/* Around each call, on its own thread. Any number of threads may be in calls. A call's traffic
 * counts at its end, unless it `failed`. */
ISOMEM_EXPORT void isomem_profile_begin(isomem_profile* profile, const isomem_call* call,
                                        isomem_span* span);
ISOMEM_EXPORT void isomem_profile_end(isomem_profile* profile, const isomem_span* span, int failed);
/* Before a team is released, since kernels know it only by its handle. */
ISOMEM_EXPORT void isomem_profile_read_kernels(isomem_profile* profile);

/* `ending` is an ISOMEM_ENDING_*. Collective if `world` is not null: it carries to PE 0 what that
 * cannot read from the folder. Only the first call counts. */
ISOMEM_EXPORT isomem_status isomem_profile_stop(isomem_profile* profile, int ending,
                                                const isomem_group* world, isomem_error* error);
/* After stop, and with no need of the runtime: writes the files if that falls to this PE. */
ISOMEM_EXPORT isomem_status isomem_profile_write(isomem_profile* profile, isomem_error* error);
ISOMEM_EXPORT void isomem_profile_destroy(isomem_profile* profile);

/* Writes the files for a job that has ended without doing so. `found` says if there was one. */
ISOMEM_EXPORT isomem_status isomem_profile_finish(const char* folder, int* found,
                                                  isomem_error* error);

ISOMEM_END_C

#endif
