/* Collectives as data: the steps that one member takes when its team spans a network. The host
 * writes them and code in users' kernels runs them, so the layout is frozen.
 *
 * A call is one or more rounds of one schedule. No member ends a round before all have begun it,
 * so two areas of scratch, used in turn, are enough. A scheduled team's scratch holds its counters
 * (`handshakes` counts the rounds), a word for a root's note, two sets of a 64-bit flag for each
 * member, also used in turn, a list of one more address than there are members, and those two
 * areas. Only member r writes flag r: it stores the call's tag above the low 31 bits of
 * round * ISOMEM_STAGES + stage, with bit 31 set. */
#ifndef ISOMEM_ABI_SCHEDULE_H
#define ISOMEM_ABI_SCHEDULE_H

#include <isomem/abi/base.h>

enum {
  ISOMEM_STEP_SIGNAL = 1, /* Tells the peer of `stage`, after all that was sent to it. */
  /* Passes on the note: where in the heap the root's `from_buffer` is, which only the root knows.
   * A PUT or GET whose peer is ISOMEM_PEER_ROOT goes by it. */
  ISOMEM_STEP_ROOT_OFFSET = 2,
  ISOMEM_STEP_WAIT = 3,  /* Until the peer has signalled `stage`. */
  ISOMEM_STEP_FLUSH = 4, /* These two are the requests of their names. */
  ISOMEM_STEP_QUIET = 5,
  ISOMEM_STEP_PUT = 6,    /* Own `from` to the peer's `to`. */
  ISOMEM_STEP_GET = 7,    /* The peer's `from` to own `to`; over the network, done by a QUIET. */
  ISOMEM_STEP_REDUCE = 8, /* Own `to` becomes the reduction of every repeat's `from`, in order. */
  /* Likewise, starting from what `to` holds. A single peer may be unmapped: its data then passes
   * through the round's area, which must hold nothing else. Steps that add mapped peers' data to
   * one `to`, one after another, make one reduction, which rounds once. */
  ISOMEM_STEP_COMBINE = 9
};

enum { ISOMEM_BUFFER_SOURCE = 0, ISOMEM_BUFFER_DEST = 1, ISOMEM_BUFFER_SCRATCH = 2 };
enum { ISOMEM_STAGES = 256, ISOMEM_PEER_ROOT = -1 };

/* A cause, as in report.h. Its values: the bytes of an element, the most that a round can carry. */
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
  /* Taken only if the root's position is one of `root_count` from `root_first`, cyclically. */
  int32_t root_first;
  int32_t root_count;
  int32_t reserved;
} isomem_step;

typedef struct isomem_schedule {
  uint32_t steps_offset; /* Bytes from the start of the isomem_schedules. */
  uint32_t step_count;
  /* Zero: a slice is one block of the call, that is, its `n` elements. Otherwise what a round
   * carries of the one block is cut into this many slices. */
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
  /* Bytes from here to an int32_t for each rank: its position when the members are listed domain
   * by domain. */
  uint32_t positions_offset;
  uint32_t reserved;
  isomem_schedule sync;
  isomem_plan plans[ISOMEM_PLAN_COUNT];
} isomem_schedules;

#endif
