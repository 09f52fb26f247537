// A kernel's way to the proxy: the producing half of the ring. Any number of threads may be in it.
// It compiles for the CPU too, where tests run it.
#pragma once

#include <isomem/abi/ring.h>

#include <isomem/core/call.hpp>

ISOMEM_BEGIN_CORE

// Up to these sizes, the thread moves the bytes sooner than the proxy could start a copy.
inline constexpr uint64_t kMostCarriedPutBytes = 512;
inline constexpr uint64_t kMostCarriedGetBytes = 64;

// The ring's counters are shared by one GPU's threads only.
#if ISOMEM_ON_GPU

ISOMEM_FN uint64_t take_tickets(uint64_t* counter, uint64_t count) {
  uint64_t first;
  asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(first)
               : "l"(counter), "l"(count)
               : "memory");
  return first;
}

ISOMEM_FN void raise_relaxed(uint64_t* counter, uint64_t value) {
  asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" ::"l"(counter), "l"(value) : "memory");
}

ISOMEM_FN void raise_release(uint64_t* counter, uint64_t value) {
  asm volatile("red.release.gpu.global.max.u64 [%0], %1;" ::"l"(counter), "l"(value) : "memory");
}

// Makes an acquire of an earlier load_flagged. Older GPUs have only the two-way fence.
ISOMEM_FN void acquire_flagged() { ISOMEM_HAS_ONE_WAY_FENCES ? acquire_polled() : fence_release(); }

// For a thread that waits behind others, and must not slow them.
ISOMEM_FN void stand_in_line() { asm volatile("nanosleep.u32 500;"); }

// A kernel's parameters count as global memory, yet no copy can reach them.
ISOMEM_FN bool proxy_can_address(uint64_t address) {
  const void* pointer = reinterpret_cast<const void*>(address);
  return __isGlobal(pointer) && !__isConstant(pointer) && !__isGridConstant(pointer);
}

#else

inline uint64_t take_tickets(uint64_t* counter, uint64_t count) {
  return __atomic_fetch_add(counter, count, __ATOMIC_RELAXED);
}

inline void raise_release(uint64_t* counter, uint64_t value) {
  uint64_t old = load_relaxed(counter);
  while (!__atomic_compare_exchange_n(counter, &old, old < value ? value : old, true,
                                      __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
  }
}

inline void raise_relaxed(uint64_t* counter, uint64_t value) { raise_release(counter, value); }
inline void acquire_flagged() {}
inline void stand_in_line() {}
inline bool proxy_can_address(uint64_t) { return true; }

#endif

ISOMEM_FN isomem_ring* ring_of(Call call) { return const_cast<isomem_ring*>(call.state.ring); }

// A slot's header, but for its tag and the bits of the operands.
struct SlotHeader {
  uint32_t fields;
  int32_t pe;

  ISOMEM_FN uint32_t kind() const {
    return fields >> ISOMEM_SLOT_KIND & ((1U << (ISOMEM_SLOT_FLAGS - ISOMEM_SLOT_KIND)) - 1);
  }
  ISOMEM_FN Finding awaited() const { return {ISOMEM_CAUSE_WAITING_PROXY, kind(), pe}; }
};

// Of the threads that find the ring full, only the first in line looks across the bus.
ISOMEM_FN bool slot_is_free(isomem_ring* ring, uint64_t ticket) {
  const auto ahead = static_cast<int64_t>(ticket - load_relaxed(&ring->consumed));
  if (ahead == ISOMEM_RING_SLOTS) {
    raise_relaxed(&ring->consumed, load_relaxed(&ring->host->consumed));
  } else if (ahead > ISOMEM_RING_SLOTS) {
    stand_in_line();
  }
  return ahead < ISOMEM_RING_SLOTS;
}

ISOMEM_FN void fill_slot(Call call, uint64_t ticket, SlotHeader header, uint64_t symmetric,
                         uint64_t operand, uint64_t extent) {
  spin_until(
      call, [&] { return slot_is_free(ring_of(call), ticket); }, [&] { return header.awaited(); });

  isomem_ring_host* host = ring_of(call)->host;
  const uint64_t segment = ticket / ISOMEM_RING_SEGMENT_SLOTS;
  const uint32_t slot = ticket % ISOMEM_RING_SLOTS;
  const uint64_t tag = ~(ticket / ISOMEM_RING_SLOTS) & 1;
  const uint64_t first = uint64_t{static_cast<uint32_t>(header.pe)} << ISOMEM_SLOT_PE |
                         header.fields | (operand & 1) << ISOMEM_SLOT_OPERAND_BIT |
                         (extent & 1) << ISOMEM_SLOT_EXTENT_BIT;
  store_flagged(reinterpret_cast<Vector*>(&host->tails[slot]),
                {(operand & ~uint64_t{1}) | tag, (extent & ~uint64_t{1}) | tag});
  store_flagged(reinterpret_cast<Vector*>(&host->heads[slot]), {first | tag, symmetric << 1 | tag});
  store_relaxed(&host->marks[segment % ISOMEM_RING_SEGMENT_MARKS], segment + 1);
}

// Up to 8 bytes of the thread's own memory, at any alignment.
ISOMEM_FN uint64_t gather_bytes(uint64_t address, int32_t count) {
  if (count >= 8 && address % 8 == 0) return load_own_data(reinterpret_cast<uint64_t*>(address));
  uint64_t bytes = 0;
  ISOMEM_NO_UNROLL
  for (int32_t at = smaller(count, 8) - 1; at >= 0; --at) {
    bytes = bytes << 8 | load_own_data(reinterpret_cast<uint8_t*>(address + at));
  }
  return bytes;
}

ISOMEM_FN void scatter_bytes(uint64_t address, int32_t count, uint64_t bytes) {
  if (count >= 8 && address % 8 == 0)
    return store_data(reinterpret_cast<uint64_t*>(address), bytes);
  ISOMEM_NO_UNROLL
  for (int32_t at = 0; at < smaller(count, 8); ++at, bytes >>= 8) {
    store_data(reinterpret_cast<uint8_t*>(address + at), static_cast<uint8_t>(bytes));
  }
}

// The bytes travel in the slots, so the source is free on return and nothing needs a fence.
// Memory that the proxy cannot address is small, so 32 bits count it.
ISOMEM_FN void carry_put(Call call, SlotHeader header, uint64_t dest, uint64_t source,
                         int32_t bytes) {
  uint64_t ticket = take_tickets(&ring_of(call)->tickets, (bytes + 15) / 16);
  ISOMEM_NO_UNROLL
  for (; bytes > 0; bytes -= 16, source += 16, dest += 16, ++ticket) {
    const SlotHeader piece{header.fields | smaller(bytes, 16) << ISOMEM_SLOT_WIDTH, header.pe};
    fill_slot(call, ticket, piece, dest, gather_bytes(source, bytes),
              gather_bytes(source + 8, bytes - 8));
  }
}

// A mailbox is taken before a ticket, so that no slot stays empty for want of one.
ISOMEM_FN uint64_t take_mailbox(Call call, SlotHeader header) {
  const uint64_t mail = take_tickets(&ring_of(call)->mail_tickets, 1);
  const auto is_free = [&] {
    const uint64_t* turn = &ring_of(call)->mail_turns[mail % ISOMEM_RING_MAILBOXES];
    if (load_polled(turn) == mail / ISOMEM_RING_MAILBOXES) return true;
    stand_in_line();
    return false;
  };
  spin_until(call, is_free, [&] { return header.awaited(); });
  acquire_polled();
  return mail;
}

ISOMEM_FN isomem_mailbox* mailbox_of(Call call, uint64_t mail) {
  return &ring_of(call)->host->mailboxes[mail % ISOMEM_RING_MAILBOXES];
}

ISOMEM_FN void leave_mailbox(Call call, uint64_t mail) {
  raise_release(&ring_of(call)->mail_turns[mail % ISOMEM_RING_MAILBOXES],
                mail / ISOMEM_RING_MAILBOXES + 1);
}

// Posts a request and waits for its reply.
ISOMEM_FN uint64_t ask_proxy(Call call, uint64_t mail, SlotHeader header, uint64_t symmetric,
                             uint64_t operand, uint64_t extent) {
  header.fields |= ISOMEM_REQUEST_BLOCKING << ISOMEM_SLOT_FLAGS |
                   static_cast<uint32_t>(mail % (2 * ISOMEM_RING_MAILBOXES)) << ISOMEM_SLOT_MAIL;
  const uint64_t ticket = take_tickets(&ring_of(call)->tickets, 1);
  fill_slot(call, ticket, header, symmetric, operand, extent);

  Vector reply{};
  const auto has_come = [&] {
    reply = load_flagged(reinterpret_cast<Vector*>(&mailbox_of(call, mail)->reply));
    const uint64_t stale = mail / ISOMEM_RING_MAILBOXES;
    return ((reply.low ^ stale) & (reply.high ^ stale) & 1) != 0;
  };
  spin_until(call, has_come, [&] { return header.awaited(); });
  acquire_flagged();
  if ((reply.low & ISOMEM_REPLY_FAILED) != 0) fail(call, {ISOMEM_CAUSE_JOB_ENDED});

  // A fetch that finds all earlier requests complete leaves it so, and the next quiet is free.
  uint64_t* settled = &ring_of(call)->settled;
  const bool is_complete =
      header.kind() != ISOMEM_REQUEST_PUT && header.kind() != ISOMEM_REQUEST_FLUSH;
  if (header.kind() == ISOMEM_REQUEST_QUIET || (is_complete && load_relaxed(settled) == ticket)) {
    raise_release(settled, ticket + 1);
  }
  return reply.low >> 32 | reply.high >> 32 << 32;
}

ISOMEM_FN void unpack_mailbox(const isomem_mailbox* mailbox, uint64_t dest, int32_t bytes) {
  ISOMEM_NO_UNROLL
  for (int32_t at = 0; at < bytes; at += sizeof(Vector)) {
    const Vector data = load_data(reinterpret_cast<const Vector*>(mailbox->data + at));
    scatter_bytes(dest + at, bytes - at, data.low);
    scatter_bytes(dest + at + 8, bytes - at - 8, data.high);
  }
}

// The kind of request that a fence, quiet or flush needs, or zero if all is complete already.
ISOMEM_FN uint8_t needed_ordering(isomem_ring* ring, uint8_t kind) {
  const uint64_t tickets = load_relaxed(&ring->tickets);
  const uint64_t mapped_updates = load_relaxed(&ring->mapped_updates);
  const uint64_t settled = load_polled(&ring->settled);
  acquire_polled();
  if (settled >= tickets) return 0;
  // Later stores to a mapped peer would overtake an update that is on its way through the proxy.
  const bool must_wait = kind == ISOMEM_REQUEST_FENCE && mapped_updates > settled;
  return must_wait ? uint8_t{ISOMEM_REQUEST_QUIET} : kind;
}

// `addressable` says whether the proxy can reach the local operand of a put or get.
ISOMEM_FN uint64_t ring_request(Call call, isomem_request request, bool addressable) {
  if (request.kind >= ISOMEM_REQUEST_FENCE) {
    request.kind = needed_ordering(ring_of(call), request.kind);
    if (request.kind == 0) return 0;
  }
  const bool blocking = (request.flags & ISOMEM_REQUEST_BLOCKING) != 0;
  const uint32_t ordered = request.flags & ISOMEM_REQUEST_ORDERED;
  const bool is_put = request.kind == ISOMEM_REQUEST_PUT;
  const bool is_get = request.kind == ISOMEM_REQUEST_GET;
  const bool carried =
      (is_put || is_get) &&
      (!addressable ||
       request.extent <= (is_put ? kMostCarriedPutBytes : (blocking ? kMostCarriedGetBytes : 0)));
  // The proxy's copy must follow this thread's accesses, and those of any that it has heard from.
  if (ordered != 0 || ((is_put || is_get) && !carried)) fence_release();

  SlotHeader header{ordered << ISOMEM_SLOT_FLAGS, request.pe};
  if (is_put && carried) {
    header.fields |= ISOMEM_REQUEST_PUT_BYTES << ISOMEM_SLOT_KIND;
    carry_put(call, header, request.symmetric, request.operand, request.extent);
    return 0;
  }
  header.fields |= request.kind << ISOMEM_SLOT_KIND | request.width << ISOMEM_SLOT_WIDTH |
                   request.atomic << ISOMEM_SLOT_ATOMIC;

  const bool waits = carried || request.kind == ISOMEM_REQUEST_GET_VALUE ||
                     request.kind > ISOMEM_REQUEST_FENCE ||
                     (blocking && request.kind != ISOMEM_REQUEST_PUT_VALUE &&
                      request.kind != ISOMEM_REQUEST_FENCE);
  if (!waits) {
    const uint64_t ticket = take_tickets(&ring_of(call)->tickets, 1);
    if (request.kind == ISOMEM_REQUEST_ATOMIC &&
        call.state.heap_offsets[request.pe] != ISOMEM_UNMAPPED) {
      raise_relaxed(&ring_of(call)->mapped_updates, ticket + 1);
    }
    fill_slot(call, ticket, header, request.symmetric, request.operand, request.extent);
    return 0;
  }

  // A carried get comes through a mailbox, a piece at a time. Anything else is one piece.
  ISOMEM_NO_UNROLL
  while (true) {
    const uint64_t mail = take_mailbox(call, header);
    const uint64_t piece =
        carried ? smaller<uint64_t>(request.extent, ISOMEM_RING_MAILBOX_BYTES) : request.extent;
    const uint64_t operand = carried ? address_of(mailbox_of(call, mail)->data) : request.operand;
    const uint64_t value = ask_proxy(call, mail, header, request.symmetric, operand, piece);
    if (carried) unpack_mailbox(mailbox_of(call, mail), request.operand, piece);
    leave_mailbox(call, mail);
    if (piece == request.extent) return value;
    request.symmetric += piece;
    request.operand += piece;
    request.extent -= piece;
  }
}

ISOMEM_FN uint64_t ring_submit(Call call, isomem_request request) {
  return ring_request(call, request, proxy_can_address(request.operand));
}

ISOMEM_END_CORE
