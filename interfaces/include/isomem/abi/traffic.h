/* What kernels count while a job is profiled. It lies in the GPU's own memory. Frozen. */
#ifndef ISOMEM_ABI_TRAFFIC_H
#define ISOMEM_ABI_TRAFFIC_H

#include <isomem/abi/base.h>

/* The first three equal the ISOMEM_ARGUMENT_* that is the remote operand. */
enum {
  ISOMEM_TRAFFIC_PUT = 0,
  ISOMEM_TRAFFIC_GET = 1,
  ISOMEM_TRAFFIC_SIGNAL = 2,
  ISOMEM_TRAFFIC_ATOMIC = 3,
  ISOMEM_TRAFFIC_KINDS = 4
};

enum {
  /* Class c has the sizes above 2^(c - 1), up to 2^c. The last has all larger ones too. */
  ISOMEM_SIZE_CLASSES = 32,
  /* A copy of this size or more is misaligned unless its addresses and size are multiples of 16. */
  ISOMEM_BULK_BYTES = 4096
};

typedef struct isomem_tally {
  uint64_t calls;
  uint64_t bytes;
} isomem_tally;

typedef struct isomem_peer_traffic {
  isomem_tally tallies[ISOMEM_TRAFFIC_KINDS][ISOMEM_SIZE_CLASSES];
} isomem_peer_traffic;

/* The moment at which this PE entered a collective. */
typedef struct isomem_arrival {
  uint64_t ns;    /* By the GPU's clock. */
  uint64_t shape; /* An ISOMEM_SHAPE, or zero for a barrier or sync. */
  uint64_t bytes;
  int32_t team;
  uint32_t reserved;
} isomem_arrival;

typedef struct isomem_traffic {
  isomem_peer_traffic* peers; /* By world rank. */
  isomem_arrival* arrivals;
  uint64_t arrival_capacity;
  uint64_t arrival_count; /* Those beyond the capacity are only counted. */
  isomem_tally misaligned;
  uint64_t reserved[10];
} isomem_traffic;

#endif
