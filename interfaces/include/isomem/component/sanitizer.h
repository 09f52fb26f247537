/* The sanitizer, a part of the proxy component. It takes over a PE's puts, gets and atomics,
 * completes them as late as the rules allow, and reports those that the program has not ordered. */
#ifndef ISOMEM_COMPONENT_SANITIZER_H
#define ISOMEM_COMPONENT_SANITIZER_H

#include <isomem/component/proxy.h>

ISOMEM_BEGIN_C

typedef struct isomem_sanitizer isomem_sanitizer;

/* A kind of request that only the host makes: this PE has a new team with the handle `symmetric`,
 * whose calls are counted from zero. It must come before any member's first call of that team. */
enum { ISOMEM_REQUEST_NEW_TEAM = ISOMEM_REQUEST_POINTER + 1 };

typedef struct isomem_sanitizer_config {
  size_t size;
  const isomem_services* services;
  const isomem_state* host_state; /* Its heap fields must be set. */
  int32_t heap_memory;            /* ISOMEM_MEMORY_* */
  void* cuda_context;             /* A CUcontext. If it is null, there is no mailbox for kernels. */
  isomem_proxy* network; /* Null unless atomics, and any unmapped peers, need a transport. */
  /* By world rank: each PE's isomem_sanitizer_shared_bytes of zeroed host memory, or null for a PE
   * whose memory is not mapped. */
  void* const* shared;
  uint64_t seed;
  int32_t has_other_sync; /* The PEs may also synchronise without the library. */

  /* Both null, or else: the place in the program from which this thread has called the library, and
   * the text for such a place of any PE, which may be empty. */
  uint64_t (*find_site)(void);
  void (*name_site)(uint64_t site, char* text, size_t capacity);

  /* Prints `text`, unless it is empty, and ends the job. It is called on any thread. */
  void* context;
  void (*end_job)(void* context, const char* text);
} isomem_sanitizer_config;

ISOMEM_EXPORT uint64_t isomem_sanitizer_shared_bytes(int32_t pes, uint32_t team_capacity);

/* Every PE must have created its sanitizer before any PE passes a request to its own. */
ISOMEM_EXPORT isomem_status isomem_sanitizer_create(const isomem_sanitizer_config* config,
                                                    isomem_sanitizer** out, isomem_error* error);
ISOMEM_EXPORT void isomem_sanitizer_destroy(isomem_sanitizer* sanitizer);

/* The mailbox's address in GPU memory, for the kernels' state. Null if there is no GPU. */
ISOMEM_EXPORT struct isomem_mailbox* isomem_sanitizer_mailbox(const isomem_sanitizer* sanitizer);

/* Takes one request of the API function `call`, from any host thread. */
ISOMEM_EXPORT isomem_status isomem_sanitizer_execute(isomem_sanitizer* sanitizer, const char* call,
                                                     const isomem_request* request,
                                                     uint64_t* result, isomem_error* error);

ISOMEM_END_C

#endif
