/* The heap component: memory that every PE owns a part of, and that mapped peers can address. */
#ifndef ISOMEM_ABI_HEAP_H
#define ISOMEM_ABI_HEAP_H

#include <isomem/abi/services.h>

ISOMEM_BEGIN_C

typedef struct isomem_heap isomem_heap;

/* A piece of this PE's memory. The same piece on another PE has the same offset. */
typedef struct isomem_region {
  uint64_t offset;
  uint64_t bytes;
  void* address;
  int32_t memory; /* ISOMEM_MEMORY_* */
} isomem_region;

typedef struct isomem_heap_config {
  size_t size;
  const isomem_job* job;
  int32_t memory;         /* ISOMEM_MEMORY_* */
  int32_t fixed_size;     /* On a GPU, no CUDA VMM. Unless a pool, commit `max_bytes` at once. */
  uint64_t max_bytes;     /* The address range of one PE. */
  uint64_t growth_bytes;  /* The least step; zero for steps that suit the request. */
  int32_t pool;           /* No allocator: ranges are backed by isomem_heap_commit. */
  const int32_t* domains; /* By world rank. PEs with equal numbers map each other. */
  void* cuda_context;     /* A CUcontext whose kernels must reach the memory, or null. */

  /* Optional. `attach` is collective over `group`, and is called with each region that the group
   * comes to share, so with one region more than once in a pool. It gives all members one status.
   * `detach` is local, and comes before the region is unmapped. */
  void* observer;
  isomem_status (*attach)(void* observer, const isomem_group* group, const isomem_region* region,
                          isomem_error* error);
  void (*detach)(void* observer, const isomem_region* region);

  /* This PE's domain spans hosts, so it shares CUDA VMM memory by fabric handles. */
  int32_t fabric;
  /* Equal on all PEs: whether any of them may call isomem_heap_open_multicast. */
  int32_t multicast;
} isomem_heap_config;

/* Fixed for the life of a heap that is not a pool. */
typedef struct isomem_heap_layout {
  size_t size;
  char* base;
  uint64_t span;
  /* For `window_count` PEs from `window_first`, this one among them, a peer's copy of p is at
   * p + (pe - me) * stride. isomem_heap_address serves the other mapped peers. */
  int64_t stride;
  int32_t window_first;
  int32_t window_count;
  /* Where the memory ends. Only disowned buffers leave gaps below that. Read it atomically. */
  const uint64_t* committed_bytes;
  const char* description; /* The class and backing, for the log. */
  /* Multicast addresses work for memory below this offset. It falls, on all PEs, to where a growth
   * began if that could not be bound. Read it atomically. */
  const uint64_t* multicast_limit;
} isomem_heap_layout;

ISOMEM_EXPORT const char* isomem_heap_version(void);

/* Collective over the job. A failure on one PE is returned on all, with its cause. */
ISOMEM_EXPORT isomem_status isomem_heap_create(const isomem_heap_config* config, isomem_heap** out,
                                               isomem_error* error);
/* Local. No peer may use the memory any more. */
ISOMEM_EXPORT void isomem_heap_destroy(isomem_heap* heap);

ISOMEM_EXPORT void isomem_heap_get_layout(const isomem_heap* heap, isomem_heap_layout* layout);

/* Where this process sees `pe`'s byte at `offset`, or null if that PE is not mapped.
 * From any thread. A fixed-size pool on a GPU has addresses only for what has been committed. */
ISOMEM_EXPORT void* isomem_heap_address(const isomem_heap* heap, uint64_t offset, int32_t pe);

/* All PEs make these calls with equal arguments in one order, and get equal results. They talk,
 * over `world`, only when the heap must grow. Blocks are aligned to 256 bytes or more. */
ISOMEM_EXPORT isomem_status isomem_heap_allocate(isomem_heap* heap, const isomem_group* world,
                                                 uint64_t bytes, uint64_t alignment, void** out,
                                                 isomem_error* error);
/* Changes a block's size if it can stay where it is, and says whether it did. */
ISOMEM_EXPORT isomem_status isomem_heap_resize(isomem_heap* heap, const isomem_group* world,
                                               void* block, uint64_t bytes, int* resized,
                                               isomem_error* error);
ISOMEM_EXPORT isomem_status isomem_heap_free(isomem_heap* heap, void* block, isomem_error* error);

/* Local, from any thread: the live block that holds `address`, with the size that was asked for. */
ISOMEM_EXPORT isomem_status isomem_heap_find(const isomem_heap* heap, const void* address,
                                             void** block, uint64_t* bytes, isomem_error* error);

/* Collective. Makes the caller's CUDA VMM allocations, which fill `bytes` from `buffer`, a part of
 * the heap, with no copy. Only a device heap that grows can. A refusal reaches all PEs.
 * They lie at `wanted` if all PEs name one offset, and that is aligned and has no memory yet. */
ISOMEM_EXPORT isomem_status isomem_heap_register_buffer(isomem_heap* heap,
                                                        const isomem_group* world, void* buffer,
                                                        uint64_t bytes, const void* wanted,
                                                        void** out, isomem_error* error);
/* Undoes that. All PEs call it alike, when no peer uses the memory any more; it does not talk. */
ISOMEM_EXPORT isomem_status isomem_heap_unregister_buffer(isomem_heap* heap, void* address,
                                                          uint64_t bytes, isomem_error* error);

/* Collective over `group`: PEs of one domain, each on a GPU of its own. Gives the address that
 * stands for all their copies of `base`, now and as the heap grows. Members get one status. Threads
 * may call this at once for different groups, and while the heap grows. */
ISOMEM_EXPORT isomem_status isomem_heap_open_multicast(isomem_heap* heap, const isomem_group* group,
                                                       void** out, isomem_error* error);
/* Local, once for each opening. Destroying the heap closes what is left. */
ISOMEM_EXPORT void isomem_heap_close_multicast(isomem_heap* heap, void* address);

/* For a pool; collective over `group`, any subset of the job. Afterwards the range is backed on
 * every member and mapped by the members of its domain. It lies within one step of
 * `growth_bytes` (a multiple or a divisor of 2 MiB), which is contiguous. A new step's contents are
 * unspecified, and later commits leave them alone. Members get one status. Threads may call this
 * at once for different groups. */
ISOMEM_EXPORT isomem_status isomem_heap_commit(isomem_heap* heap, const isomem_group* group,
                                               uint64_t offset, uint64_t bytes,
                                               isomem_error* error);

ISOMEM_END_C

#endif
