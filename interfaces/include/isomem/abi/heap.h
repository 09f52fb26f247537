/* The heap component: symmetric memory, of which every PE owns a part that mapped peers can
 * address. docs/heap.md describes it. */
#ifndef ISOMEM_ABI_HEAP_H
#define ISOMEM_ABI_HEAP_H

#include <isomem/abi/services.h>

ISOMEM_BEGIN_C

typedef struct isomem_heap isomem_heap;

/* A range of this PE's heap. The corresponding range on another PE has the same offset. */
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
  int32_t fixed_size;     /* Commit `max_bytes` at once (unless a pool), and use no CUDA VMM. */
  uint64_t max_bytes;     /* The most that one PE's heap can grow to. */
  uint64_t growth_bytes;  /* The minimum growth step, or zero to choose by the request. */
  int32_t pool;           /* Have no allocator. isomem_heap_commit backs ranges instead. */
  const int32_t* domains; /* By world rank. PEs with the same number map each other. */
  void* cuda_context;     /* A CUcontext whose kernels must reach the memory, or null. */

  /* An optional observer, such as a transport that registers the memory. `attach` is called for
   * each region when a group starts to share it, so a pool may report one region several times.
   * It is collective over `group`, and must return the same status on all members. `detach` is
   * local, and is called before the region is unmapped. */
  void* observer;
  isomem_status (*attach)(void* observer, const isomem_group* group, const isomem_region* region,
                          isomem_error* error);
  void (*detach)(void* observer, const isomem_region* region);

  /* Nonzero if this PE's domain spans hosts, so that CUDA VMM memory is shared by fabric
   * handles. */
  int32_t fabric;
  /* How many of the switch's multicast groups the heap may take for each GPU, or zero if no PE
   * calls isomem_heap_open_multicast. It must be equal on all PEs. */
  int32_t multicast;
  /* For a pool: another heap of this job, or null. With one, isomem_heap_create does not
   * communicate, so all PEs must give the same sizes, and a lack of resources fails the first
   * isomem_heap_commit instead. The other heap need not outlive the call. */
  const isomem_heap* sibling;
  /* For trying peers with a pool in GPU memory, which is then created as if it had a sibling. If
   * the driver refuses to map a peer's first step, that is no error: it is reported here, with
   * `observer`, and must not be accessed. */
  void (*refused)(void* observer, int32_t pe, const char* cause);
} isomem_heap_config;

/* The layout never changes, unless the heap is a pool. */
typedef struct isomem_heap_layout {
  size_t size;
  char* base;
  uint64_t span;
  /* The window is the `window_count` PEs from `window_first` on, and includes this PE. For
   * those, a peer's copy of p is at p + (pe - me) * stride. Use isomem_heap_address for other
   * mapped peers. */
  int64_t stride;
  int32_t window_first;
  int32_t window_count;
  /* The offset at which the memory ends. Only user buffers can leave gaps below it. Read it
   * atomically. */
  const uint64_t* committed_bytes;
  const char* description; /* The class and backing, for the log. */
  /* Multicast addresses work for memory below this offset. If new memory cannot be bound, it
   * drops to the start of that memory on all PEs. Read it atomically. */
  const uint64_t* multicast_limit;
} isomem_heap_layout;

ISOMEM_EXPORT const char* isomem_heap_version(void);

/* Collective over the job. A failure on one PE is returned on all, with its cause. */
ISOMEM_EXPORT isomem_status isomem_heap_create(const isomem_heap_config* config, isomem_heap** out,
                                               isomem_error* error);
/* Not collective. The caller must ensure that no peer still uses the memory. */
ISOMEM_EXPORT void isomem_heap_destroy(isomem_heap* heap);

/* Keeps the addresses of all mapped PEs' heaps reserved until the hold is released, even if the
 * heap is destroyed before that. Its memory is then unmapped as usual, and the holder may map
 * memory there. The hold is null if the driver has chosen the addresses. Neither call is
 * collective. */
typedef struct isomem_address_hold isomem_address_hold;
ISOMEM_EXPORT isomem_status isomem_heap_hold_addresses(const isomem_heap* heap,
                                                       isomem_address_hold** out,
                                                       isomem_error* error);
ISOMEM_EXPORT void isomem_heap_release_addresses(isomem_address_hold* hold);

ISOMEM_EXPORT void isomem_heap_get_layout(const isomem_heap* heap, isomem_heap_layout* layout);

/* Returns the address at which this process sees `pe`'s byte at `offset`, or null if that PE is
 * not mapped. Any thread may call it. A fixed-size pool on a GPU has addresses only for what has
 * been committed. */
ISOMEM_EXPORT void* isomem_heap_address(const isomem_heap* heap, uint64_t offset, int32_t pe);

/* All PEs must call the next three functions in the same order with the same arguments, and they
 * get the same results. They communicate, over `world`, only when the heap must grow. Blocks are
 * aligned to at least 256 bytes. */
ISOMEM_EXPORT isomem_status isomem_heap_allocate(isomem_heap* heap, const isomem_group* world,
                                                 uint64_t bytes, uint64_t alignment, void** out,
                                                 isomem_error* error);
/* Resizes a block in place if there is room, and sets `resized` to say whether it did. */
ISOMEM_EXPORT isomem_status isomem_heap_resize(isomem_heap* heap, const isomem_group* world,
                                               void* block, uint64_t bytes, int* resized,
                                               isomem_error* error);
ISOMEM_EXPORT isomem_status isomem_heap_free(isomem_heap* heap, void* block, isomem_error* error);

/* Finds the live block that contains `address`, and its requested size. It is not collective,
 * and any thread may call it. */
ISOMEM_EXPORT isomem_status isomem_heap_find(const isomem_heap* heap, const void* address,
                                             void** block, uint64_t* bytes, isomem_error* error);

/* Collective. Maps the caller's CUDA VMM allocations, which fill `bytes` from `buffer`, into the
 * heap without a copy. It needs a dynamic device heap, and fails on all PEs or on none. The
 * buffer is mapped at `wanted` if all PEs name the same offset, and that offset is aligned to 2
 * MiB and has no memory yet. */
ISOMEM_EXPORT isomem_status isomem_heap_register_buffer(isomem_heap* heap,
                                                        const isomem_group* world, void* buffer,
                                                        uint64_t bytes, const void* wanted,
                                                        void** out, isomem_error* error);
/* Unmaps a registered buffer. All PEs must call it with the same arguments, after every peer has
 * finished using the memory. It does not communicate. */
ISOMEM_EXPORT isomem_status isomem_heap_unregister_buffer(isomem_heap* heap, void* address,
                                                          uint64_t bytes, isomem_error* error);

/* Collective over `group`, whose members must be in one domain and each have their own GPU.
 * Returns the multicast address of all their copies of `base`, which stays valid as the heap
 * grows. All members get the same status. Threads may call it at once for different groups, and
 * while the heap grows. */
ISOMEM_EXPORT isomem_status isomem_heap_open_multicast(isomem_heap* heap, const isomem_group* group,
                                                       void** out, isomem_error* error);
/* Not collective. Call it once for each successful open. Destroying the heap closes the rest. */
ISOMEM_EXPORT void isomem_heap_close_multicast(isomem_heap* heap, void* address);

/* For a pool only. It is collective over `group`, which may be any subset of the job. Afterwards
 * the range has memory on every member, and the members of each domain map each other's. The
 * range must lie within one step of `growth_bytes` (a multiple or a divisor of 2 MiB). The
 * contents of a new step are unspecified, and later commits do not change them. All members get
 * the same status. Threads may call it at once for different groups. */
ISOMEM_EXPORT isomem_status isomem_heap_commit(isomem_heap* heap, const isomem_group* group,
                                               uint64_t offset, uint64_t bytes,
                                               isomem_error* error);

ISOMEM_END_C

#endif
