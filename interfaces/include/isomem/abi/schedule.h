/* Schedules: the steps that one member takes in a collective when its team spans a network. The
 * host builds them, and users' kernels interpret them, so the layout is frozen.
 *
 * A call runs its schedule for one or more rounds. No member finishes a round before all have
 * begun it, so double buffering is enough. A scheduled team's scratch holds, in this order:
 *   - isomem_team_counters, whose `handshakes` counts the rounds;
 *   - one word for the heap offset of the root's buffer;
 *   - two sets of 64-bit flags, one flag for each member, used in alternate rounds;
 *   - a list of addresses, with one more entry than there are members;
 *   - two data areas, also used in alternate rounds.
 * Only member r writes flag r. Its high half is the call's tag, bit 31 is set, and the low 31
 * bits are round * ISOMEM_STAGES + stage. */
#ifndef ISOMEM_ABI_SCHEDULE_H
#define ISOMEM_ABI_SCHEDULE_H

#include <isomem/abi/base.h>

enum {
  ISOMEM_STEP_SIGNAL = 1, /* Signals `stage` to the peer, after all earlier puts to it. */
  /* Forwards the heap offset of the root's `from_buffer`, which at first only the root knows. A
   * PUT or GET whose peer is ISOMEM_PEER_ROOT uses that offset. */
  ISOMEM_STEP_ROOT_OFFSET = 2,
  ISOMEM_STEP_WAIT = 3,  /* Waits until the peer has signalled `stage`. */
  ISOMEM_STEP_FLUSH = 4, /* These two issue the ISOMEM_REQUEST_* of the same name. */
  ISOMEM_STEP_QUIET = 5,
  ISOMEM_STEP_PUT = 6,    /* Own `from` to the peer's `to`. */
  ISOMEM_STEP_GET = 7,    /* The peer's `from` to own `to`; over the network, done by a QUIET. */
  ISOMEM_STEP_REDUCE = 8, /* Own `to` becomes the reduction of every repeat's `from`, in order. */
  /* Like REDUCE, but adds to what `to` holds. If the step has a single peer, that may be
   * unmapped; its data then passes through the round's area, which must be free. Consecutive
   * steps that add mapped peers' data to the same `to` form one reduction, which rounds once. */
  ISOMEM_STEP_COMBINE = 9
};

enum { ISOMEM_BUFFER_SOURCE = 0, ISOMEM_BUFFER_DEST = 1, ISOMEM_BUFFER_SCRATCH = 2 };
enum { ISOMEM_STAGES = 256, ISOMEM_PEER_ROOT = -1 };

/* A cause, as in report.h. Its values are the element's size and the most that a round carries. */
enum { ISOMEM_CAUSE_ELEMENT_TOO_LARGE = 32 };

typedef struct isomem_step {
  uint8_t kind;
  uint8_t stage;
  uint8_t from_buffer;
  uint8_t to_buffer;
  int32_t peer; /* A rank in the team, perhaps the member's own, or ISOMEM_PEER_ROOT. */
  int32_t from; /* The first of `slices` consecutive slices of each buffer. */
  int32_t to;
  int32_t slices;
  int32_t repeats; /* Each time, `peer`, `from` and `to` advance by their steps. */
  int32_t peer_step;
  int32_t from_step;
  int32_t to_step;
  /* The step runs only if the root's position is in this range, which may wrap around. */
  int32_t root_first;
  int32_t root_count;
  int32_t reserved;
} isomem_step;

typedef struct isomem_schedule {
  uint32_t steps_offset; /* Bytes from the start of the isomem_schedules. */
  uint32_t step_count;
  /* If zero, a slice is one block of the call (its `n` elements). Otherwise the part of the
   * single block that a round carries is cut into this many slices. */
  uint32_t parts;
  uint32_t round_bytes; /* The most of a block that one round can carry. */
  uint32_t reserved[4];
} isomem_schedule;

typedef struct isomem_plan {
  uint64_t staged_bytes;  /* The largest block for which `staged` is chosen. */
  isomem_schedule staged; /* Through scratch: a member touches only its own buffers. */
  isomem_schedule direct; /* Between the members' buffers. */
} isomem_plan;

enum {
  ISOMEM_PLAN_BROADCAST = 0,
  ISOMEM_PLAN_REDUCE = 1,
  ISOMEM_PLAN_REDUCESCATTER = 2, /* Has no staged schedule. */
  ISOMEM_PLAN_FCOLLECT = 3,
  ISOMEM_PLAN_ALLTOALL = 4, /* Staged at any size when strided or in place. */
  ISOMEM_PLAN_GATHER = 5,
  ISOMEM_PLAN_SCATTER = 6,
  ISOMEM_PLAN_COUNT = 7
};

typedef struct isomem_schedules {
  size_t size;
  uint32_t area_offset; /* Of the first area in the team's scratch; the second follows it. */
  uint32_t area_bytes;
  /* The offset from here to an int32_t for each rank: its position when sorted by domain. */
  uint32_t positions_offset;
  uint32_t reserved;
  isomem_schedule sync;
  isomem_plan plans[ISOMEM_PLAN_COUNT];
} isomem_schedules;

#endif
