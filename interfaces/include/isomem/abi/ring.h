/* The ring through which kernels send requests to the proxy. Frozen.
 *
 * A producer takes a ticket, which is its slot's position in the ring. A GPU cannot do atomics
 * across PCIe, so the tickets are counted in GPU memory (isomem_ring), and the GPU only loads from
 * and stores to the part in host memory (isomem_ring_host). Both parts are zero at first. */
#ifndef ISOMEM_ABI_RING_H
#define ISOMEM_ABI_RING_H

#include <isomem/abi/request.h>

enum {
  ISOMEM_RING_SLOTS = 16384,
  ISOMEM_RING_SEGMENT_SLOTS = 256,
  ISOMEM_RING_SEGMENT_MARKS = 2 * ISOMEM_RING_SLOTS / ISOMEM_RING_SEGMENT_SLOTS,
  ISOMEM_RING_REPLY_SLOTS = 1024,
  ISOMEM_RING_REPLY_BYTES = 1024
};

/* A kind of request that only the ring has: a put of `width` bytes, up to 16, that are held in
 * `operand` and then `extent`. */
enum { ISOMEM_REQUEST_PUT_BYTES = 15 };

/* Only a 64-bit word is stored atomically, so each word's lowest bit is a phase bit: 1 on the first
 * lap of the ring, 0 on the second, and so on. A slot is ready when all four of its words have the
 * current phase. */
typedef struct isomem_ring_pair {
  uint64_t words[2];
} isomem_ring_pair;

/* Where each field of a slot's header begins; it ends where the next does. */
enum {
  ISOMEM_SLOT_OPERAND_BIT = 1, /* The bits of `operand` and `extent` under the phase bits. */
  ISOMEM_SLOT_EXTENT_BIT = 2,
  ISOMEM_SLOT_KIND = 3,
  ISOMEM_SLOT_FLAGS = 7, /* BLOCKING if, and only if, the kernel awaits a reply. */
  ISOMEM_SLOT_WIDTH = 11,
  ISOMEM_SLOT_ATOMIC = 16,
  ISOMEM_SLOT_REPLY = 20, /* A reply slot, plus their number on every second use of it. */
  ISOMEM_SLOT_PE = 32,    /* Signed, so that ISOMEM_ALL_PES fits. */
  ISOMEM_SLOT_QUEUE = 48,
  ISOMEM_SLOT_RESERVED = 56
};

/* The upper halves of a reply's two words hold the low and the high half of the value. Each word's
 * lowest bit is 1 on the reply slot's first use, 0 on its second, and so on. The proxy stores the
 * second word last, with release. */
enum { ISOMEM_REPLY_FAILED = 1 << 1 };

typedef struct isomem_reply_slot {
  isomem_ring_pair reply;
  uint64_t reserved[6];
  unsigned char data[ISOMEM_RING_REPLY_BYTES]; /* The data of an inline get. */
} isomem_reply_slot;

/* Pinned host memory, at one address for the CPU and the GPU. */
typedef struct isomem_ring_host {
  /* The proxy has read all tickets below this, so their slots can be reused. The requests may still
   * be in progress. */
  uint64_t consumed;
  uint64_t reserved[15];
  /* A thread that fills a slot in segment s stores s + 1 at index s modulo the count. A quiet on
   * the host uses this to find requests of finished kernels that lie beyond a slot which a running
   * kernel has not filled yet. */
  uint64_t marks[ISOMEM_RING_SEGMENT_MARKS];
  /* A slot is split in two so that each store of a warp is contiguous. */
  isomem_ring_pair heads[ISOMEM_RING_SLOTS]; /* The header; `symmetric`, shifted left by one. */
  isomem_ring_pair tails[ISOMEM_RING_SLOTS]; /* `operand`; `extent`. */
  isomem_reply_slot replies[ISOMEM_RING_REPLY_SLOTS];
} isomem_ring_host;

/* GPU memory. After it is set up, only kernels touch it. */
typedef struct isomem_ring {
  isomem_ring_host* host;
  uint64_t reserved_0[15];
  uint64_t tickets;
  uint64_t reserved_1[15];
  uint64_t consumed; /* A copy of the host's, which may lag. */
  uint64_t reserved_2[15];
  uint64_t settled;        /* The requests of all tickets below this are complete. */
  uint64_t mapped_updates; /* 1 + the last ticket of a non-blocking atomic to a mapped PE. */
  uint64_t reply_tickets;
  uint64_t reserved_3[13];
  /* For each reply slot, twice the number of completed uses, plus one while it is in use. A thread
   * releases it, and the next user acquires it. */
  uint64_t reply_uses[ISOMEM_RING_REPLY_SLOTS];
} isomem_ring;

#endif
