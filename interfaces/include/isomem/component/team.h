/* The team component: which PEs make up each team, and the scratch and tables that it needs. */
#ifndef ISOMEM_ABI_TEAM_H
#define ISOMEM_ABI_TEAM_H

#include <isomem/abi/services.h>
#include <isomem/abi/state.h>

ISOMEM_BEGIN_C

typedef struct isomem_teams isomem_teams;

enum {
  ISOMEM_TEAM_INVALID = -1,
  ISOMEM_TEAM_WORLD = 0,
  ISOMEM_TEAM_SHARED = 1,
  ISOMEM_TEAM_NODE = 2,
  ISOMEM_TEAM_SAME_NODE_RANK = 3,
  /* These three have the same members as ISOMEM_TEAM_SHARED. The last has no multicast address. */
  ISOMEM_TEAM_MULTICAST = 6,
  ISOMEM_TEAM_FABRIC = 7,
  ISOMEM_TEAM_FABRIC_MULTICAST = 8,
  ISOMEM_FIRST_USER_TEAM = 9
};

/* The memory that teams use on one processor. The CPU and the GPU each have their own. */
typedef struct isomem_team_memory {
  size_t size;
  void* context;
  /* isomem_teams_create sets `teams`, `team_capacity` and `world`; the caller fills in the rest. */
  isomem_state* state;
  const int32_t* domains; /* By world rank. PEs with equal numbers map each other's scratch. */

  /* The scratch pool, with the sizes that isomem_teams_scratch_sizes gives. The functions
   * are like isomem_heap_commit and isomem_heap_address, and must be thread-safe. */
  uint64_t pool_bytes;
  uint64_t pool_step_bytes;
  isomem_status (*commit_scratch)(void* context, const isomem_group* group, uint64_t offset,
                                  uint64_t bytes, isomem_error* error);
  void* (*scratch_address)(void* context, uint64_t offset, int32_t pe);

  /* Allocates private memory for tables. It is never freed while this struct exists. */
  isomem_status (*allocate)(void* context, uint64_t bytes, void** out, isomem_error* error);
  /* A blocking copy to a table, or to this PE's scratch or buffer. A null `from` writes zeros. */
  isomem_status (*write)(void* context, void* to, const void* from, uint64_t bytes,
                         isomem_error* error);

  /* A team that spans a network has a buffer of up to `network_buffer_bytes`, which other domains
   * reach by requests and nobody maps. The buffers are in a second pool, with room for
   * isomem_teams_max_handles of them, which grows by two or eight buffers, and by at least 2 MiB.
   * The functions are like those for scratch; the first commit is over the whole job. */
  uint64_t network_buffer_bytes;
  uint64_t small_buffer_bytes; /* For teams beyond the first few. Both are powers of two. */
  isomem_status (*commit_buffers)(void* context, const isomem_group* group, uint64_t offset,
                                  uint64_t bytes, isomem_error* error);
  void* (*buffer_address)(void* context, uint64_t offset, int32_t* memory /* ISOMEM_MEMORY_* */);
} isomem_team_memory;

typedef struct isomem_teams_config {
  size_t size;
  const isomem_job* job;
  const int32_t* nodes;        /* By world rank: equal for PEs of one host. */
  const int32_t* heap_domains; /* By world rank: equal for PEs that map each other's heap. */
  uint32_t max_user_teams;
  uint32_t algorithm; /* ISOMEM_ALGORITHM_* */
  const isomem_team_memory* host;
  const isomem_team_memory* device; /* Null with no GPU. */
  /* ISOMEM_MEMORY_*. Peers' heaps are found through `heap_offsets` in the host's state. */
  int32_t heap_memory;

  /* These are set on all PEs or on none. `open_multicast` is collective over each new team and
   * returns its multicast_offset, or zero. `close_multicast` is local, and is called on release. */
  void* multicast_context;
  isomem_status (*open_multicast)(void* context, const isomem_group* team, int64_t* offset,
                                  isomem_error* error);
  void (*close_multicast)(void* context, int64_t offset);
} isomem_teams_config;

typedef struct isomem_team_options {
  size_t size;
  int32_t num_contexts;
  uint64_t unique_id;
} isomem_team_options;

ISOMEM_EXPORT const char* isomem_team_version(void);

/* An upper bound on the handles that teams get in a job of `pes` PEs. */
ISOMEM_EXPORT uint64_t isomem_teams_max_handles(uint32_t max_user_teams, int32_t pes);

typedef struct isomem_scratch_sizes {
  uint64_t pool_bytes; /* Of addresses, for each PE that is mapped. */
  uint64_t step_bytes;
} isomem_scratch_sizes;

/* `processor` is ISOMEM_MEMORY_HOST for the CPU's pool, and ISOMEM_MEMORY_DEVICE for the GPU's. */
ISOMEM_EXPORT isomem_scratch_sizes isomem_teams_scratch_sizes(uint32_t max_user_teams, int32_t pes,
                                                              int32_t processor);

/* Collective over the job: creates the built-in teams. All PEs pass the same `max_user_teams`
 * and `algorithm`. `host`, `device` and what they point to must outlive the result. */
ISOMEM_EXPORT isomem_status isomem_teams_create(const isomem_teams_config* config,
                                                isomem_teams** out, isomem_error* error);
ISOMEM_EXPORT void isomem_teams_destroy(isomem_teams* teams);

/* Collective over `parent`. All get the same status, and non-members get ISOMEM_TEAM_INVALID. */
ISOMEM_EXPORT isomem_status isomem_teams_split_strided(isomem_teams* teams, int32_t parent,
                                                       int32_t start, int32_t stride, int32_t count,
                                                       const isomem_team_options* options,
                                                       int32_t* out, isomem_error* error);
ISOMEM_EXPORT isomem_status isomem_teams_split_2d(
    isomem_teams* teams, int32_t parent, int32_t x_range, const isomem_team_options* x_options,
    const isomem_team_options* y_options, int32_t* x_out, int32_t* y_out, isomem_error* error);

/* Local: an id that no other call in the job returns. */
ISOMEM_EXPORT uint64_t isomem_teams_make_unique_id(int32_t my_pe);
/* Collective over the `count` PEs that pass one `options->unique_id`. */
ISOMEM_EXPORT isomem_status isomem_teams_join(isomem_teams* teams,
                                              const isomem_team_options* options, int32_t count,
                                              int32_t rank, int32_t* out, isomem_error* error);

/* Collective over `team`. No kernel may still be using it. */
ISOMEM_EXPORT isomem_status isomem_teams_release(isomem_teams* teams, int32_t team,
                                                 isomem_error* error);

ISOMEM_EXPORT isomem_status isomem_teams_get_options(const isomem_teams* teams, int32_t team,
                                                     isomem_team_options* out, isomem_error* error);

/* The team as a group, valid until it is released. Its allgather is a host collective of the team,
 * on private memory; a record of up to 32 bytes costs about as much as a barrier. */
ISOMEM_EXPORT const isomem_group* isomem_teams_group(const isomem_teams* teams, int32_t team);

/* A host copy of what kernels see of the team, valid until it is released; or null. Its `members`
 * and `schedules` can be read on the host. */
ISOMEM_EXPORT const isomem_team_state* isomem_teams_device_view(const isomem_teams* teams,
                                                                int32_t team);

/* The same, exactly as it is in the GPU's table, for passing to a kernel. */
ISOMEM_EXPORT const isomem_team_state* isomem_teams_device_entry(const isomem_teams* teams,
                                                                 int32_t team);

ISOMEM_END_C

#endif
