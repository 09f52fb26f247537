/* The queues through which threads drive an mlx5 NIC by themselves.
 *
 * Experimental: until a physical NIC has run them, these layouts may change in a minor version.
 *
 * A PE has one set for its kernels and one for its host threads. What the NIC touches is pinned
 * host memory; the rest is in the memory of the processor that uses it. Tickets count a queue's
 * work requests, and wrap. */
#ifndef ISOMEM_ABI_IBGDA_H
#define ISOMEM_ABI_IBGDA_H

#include <isomem/abi/request.h>

/* Raised with every such change. Kernels of another revision are taken to have no IBGDA. */
#define ISOMEM_IBGDA_REVISION 2

enum {
  ISOMEM_IBGDA_ENTRY_BYTES = 64, /* Of a work request, and of a completion. */
  ISOMEM_IBGDA_MAILBOXES = 1024,
  ISOMEM_IBGDA_MAILBOX_BYTES = 64
};

/* To the NIC, which counts in 16 bits, this is zero. It makes every long job wrap early. */
#define ISOMEM_IBGDA_FIRST_TICKET 0xffff0000U

/* An address as one PE's NIC knows it. Zero: that PE has not registered the memory. */
typedef struct isomem_ibgda_place {
  uint64_t address;
  uint32_t key;
  uint32_t reserved;
} isomem_ibgda_place;

typedef struct isomem_ibgda_region {
  uint64_t start;
  uint64_t end;
  const isomem_ibgda_place* copies; /* By world rank. */
  uint32_t local_key;
  uint32_t reserved;
} isomem_ibgda_region;

/* `count` regions follow it, in order of address. It never changes: a new one takes its place. */
typedef struct isomem_ibgda_regions {
  uint32_t count;
  uint32_t reserved[7];
} isomem_ibgda_regions;

/* The sending half of one reliable queue pair. Counts are powers of two, up to 32768. */
typedef struct isomem_ibgda_queue {
  unsigned char* requests;
  const unsigned char* completions;
  uint32_t* record;         /* Tells the NIC the low 16 bits of `published`, big-endian. */
  uint64_t* doorbell;       /* Null if a host thread watches the record and rings. */
  uint32_t* written;        /* A bit for each slot of `requests`; whoever fills it flips the bit. */
  isomem_ibgda_place probe; /* A word of the peer's, in the same memory as its heap. */
  uint32_t request_count;   /* At least 32. */
  uint32_t completion_count;
  uint32_t depth; /* Most requests under way: at least 2, and no more than either count. */
  uint32_t number;
  int32_t pe;
  uint32_t reserved_0[13];

  uint32_t tickets;
  uint32_t probed;    /* Equal to `tickets` only if the last request reads the peer's memory. */
  uint32_t published; /* The NIC has been told of all tickets below this. */
  uint32_t ringing;   /* A lock, whose holder publishes. */
  /* The low half counts complete requests, the high half the completions that told of them. */
  uint64_t progress;
  uint32_t polling; /* A lock, whose holder reads completions and writes `progress`. */
  uint32_t reserved_1[25];
} isomem_ibgda_queue;

typedef struct isomem_ibgda_state {
  const isomem_ibgda_regions* regions; /* The host replaces it, with release. */
  isomem_ibgda_queue* queues;          /* Those to PE 0, then those to PE 1, and so on. */
  /* Pinned host memory for what is fetched. After the last one comes one that nobody reads. */
  unsigned char* mailboxes;
  uint32_t mailbox_key;
  uint32_t queues_per_pe;
  uint32_t queue_count;
  uint32_t most_bytes; /* Of one work request; a multiple of 8. */
  uint32_t created_count;
  uint32_t reserved_0[21];

  /* The low half counts requests that a quiet must see to, the high half the gets among them. */
  uint64_t posted;
  uint64_t quieted; /* What `posted` was when a quiet began that has since ended. Release. */
  uint64_t reserved_1[14];
  uint32_t mailbox_locks[ISOMEM_IBGDA_MAILBOXES];
  /* Entry q - 1 is the program's queue q: a queue pair to each PE, in order of rank. The host fills
   * an entry, and then raises `created_count` with release. */
  isomem_ibgda_queue* created[ISOMEM_ALL_QUEUES - 1];
} isomem_ibgda_state;

#endif
