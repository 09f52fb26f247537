/* A bootstrap plugin tells a process which PE it is and lets the PEs swap small records. */
#ifndef ISOMEM_ABI_BOOTSTRAP_H
#define ISOMEM_ABI_BOOTSTRAP_H

#include <isomem/abi/services.h>

ISOMEM_BEGIN_C

enum { ISOMEM_UNIQUE_ID_BYTES = 124 };

/* One process's connection to its job. Each plugin defines it. */
typedef struct isomem_bootstrap isomem_bootstrap;

typedef struct isomem_bootstrap_args {
  size_t size;
  const isomem_services* services;
  const void* mpi_comm;  /* The address of an MPI_Comm, or null for MPI_COMM_WORLD. */
  const void* unique_id; /* From make_unique_id, or null to follow the environment. */
  int32_t rank;          /* With unique_id only. */
  int32_t count;
} isomem_bootstrap_args;

enum {
  ISOMEM_JOB_EVENT_NONE = 0,
  ISOMEM_JOB_EVENT_EXIT = 1,     /* `pe` called end_job with `status`. */
  ISOMEM_JOB_EVENT_PEER_LOST = 2 /* `pe` went away without closing. */
};

typedef struct isomem_job_event {
  int32_t kind;
  int32_t pe;
  int32_t status;
} isomem_job_event;

/* One thread at a time calls open, allgather and close. Any thread may call end_job and poll,
 * also while another is inside allgather. A plugin is never unloaded. */
typedef struct isomem_bootstrap_plugin {
  size_t size;
  uint32_t abi_version; /* ISOMEM_ABI_VERSION */
  const char* name;
  const char* version;
  const char* description;

  /* Above zero if this plugin's launcher started the process; the highest answer wins.
   * Looks at settings only. */
  int (*detect)(const isomem_services* services);

  /* Collective. May be called again after close, unless it was given a unique id. */
  isomem_status (*open)(const isomem_bootstrap_args* args, isomem_bootstrap** out, int32_t* rank,
                        int32_t* count, isomem_error* error);

  /* Ends this use, after the last allgather. What a launcher allows only once a process stays
   * open until the process exits. */
  void (*close)(isomem_bootstrap* self);

  /* Fills `all` with every PE's `bytes` bytes (at least 1), in rank order. */
  isomem_status (*allgather)(isomem_bootstrap* self, const void* mine, void* all, size_t bytes,
                             isomem_error* error);

  /* Has every PE end with `status`. It may return; the caller then exits. */
  void (*end_job)(isomem_bootstrap* self, int status);

  /* Optional. Never blocks. Gives the next piece of news about other PEs, once. */
  void (*poll)(isomem_bootstrap* self, isomem_job_event* event);

  /* Optional. An id that any process can open with. One that is never used must be harmless.
   * `services` need not outlive the call, except that the plugin may keep `sign` and call it with
   * a null context for as long as the process lives. */
  isomem_status (*make_unique_id)(const isomem_services* services,
                                  uint8_t id[ISOMEM_UNIQUE_ID_BYTES], isomem_error* error);
} isomem_bootstrap_plugin;

/* The one symbol that isomem_bootstrap_NAME.so exports. It touches no hardware or launcher. */
ISOMEM_EXPORT const isomem_bootstrap_plugin* isomem_bootstrap_entry(void);

ISOMEM_END_C

#endif
