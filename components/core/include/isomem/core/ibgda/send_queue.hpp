// A NIC's send queue, with any number of producers. Each takes a ticket, waits for room, fills its
// slot and flips the slot's bit. Whichever holds the lock then publishes all that is filled, so
// that one doorbell serves many, and none of them stays for longer than its own request needs.
#pragma once

#include <isomem/abi/ibgda.h>

#include <isomem/core/ibgda/wqe.hpp>

ISOMEM_BEGIN_CORE

ISOMEM_FN uint64_t* slot_of(const isomem_ibgda_queue& queue, uint32_t ticket) {
  return reinterpret_cast<uint64_t*>(queue.requests + (ticket & (queue.request_count - 1)) *
                                                          size_t{ISOMEM_IBGDA_ENTRY_BYTES});
}

ISOMEM_FN CompletionEnd completion_at(const isomem_ibgda_queue& queue, uint32_t index) {
  return {load_polled(reinterpret_cast<const uint32_t*>(queue.completions + CompletionEnd::kOffset +
                                                        (index & (queue.completion_count - 1)) *
                                                            size_t{ISOMEM_IBGDA_ENTRY_BYTES}))};
}

ISOMEM_FN bool is_before(uint32_t ticket, uint32_t other) {
  return static_cast<int32_t>(ticket - other) < 0;
}

// One work request on its way. It lives on the stack, and no step of it waits.
struct Posting {
  isomem_ibgda_queue* queue;
  uint32_t ticket;
  uint32_t filled_end;  // For the holder of the lock that publishes.

  ISOMEM_FN void take_place() { ticket = take_ticket(&queue->tickets); }

  // Whether the request `behind` places before this one is complete; if not, it looks for news.
  // One thread at a time looks across the bus: a block's worth would hold up all else on it.
  ISOMEM_FN bool is_complete(uint32_t behind) const {
    const uint32_t under_way = ticket - static_cast<uint32_t>(load_polled(&queue->progress));
    if (is_before(under_way, behind)) return true;
    if (try_to_lock(&queue->polling)) {
      take_completions();
      unlock(&queue->polling);
    } else {
      backoff(8 * under_way);
    }
    return false;
  }

  ISOMEM_FN void store_segment(uint32_t index, Vector segment) const {
    store_flagged(reinterpret_cast<Vector*>(slot_of(*queue, ticket)) + index, segment);
  }

  // The last request of a run is signalled, and one in each half of the queue, to make room.
  ISOMEM_FN void store_control(uint32_t opcode, uint32_t segments, uint32_t flags) const {
    if (load_relaxed(&queue->tickets) == ticket + 1 || (ticket & (queue->depth / 2 - 1)) == 0) {
      flags |= kNicSignalled;
    }
    store_segment(0, control_segment(ticket, opcode, queue->number, segments, flags));
  }

  // The release also covers the data that the NIC is to read.
  ISOMEM_FN void mark_filled() const {
    fence_release();
    modify<ISOMEM_ATOMIC_XOR, false>(written_word(ticket), 1U << ticket % 32, 0U);
  }

  ISOMEM_FN bool is_published() const { return is_before(ticket, load_polled(&queue->published)); }

  // The next three are for the holder of the lock.
  ISOMEM_FN bool find_filled() {
    const uint32_t first = load_relaxed(&queue->published);
    uint32_t end = first;
    uint32_t run = 0;
    ISOMEM_NO_UNROLL
    do {
      const uint32_t odd_lap = (end & queue->request_count) != 0 ? ~0U : 0;
      run = trailing_ones((load_polled(written_word(end)) ^ odd_lap) >> end % 32);
      end += run;
    } while (run != 0 && end % 32 == 0);
    filled_end = end;
    return end != first;
  }

  ISOMEM_FN void write_record() {
    acquire_polled();
    store_release(queue->record, big_endian(filled_end & 0xffff));
  }

  // The doorbell policy: ring it here, or leave it to the host's thread, which sees the record.
  // A doorbell takes the first word of the last WQE. This one's saves a read across the bus.
  ISOMEM_FN void ring(uint32_t opcode, uint32_t segments) const {
    if (queue->doorbell != nullptr) {
      const bool is_last = filled_end - 1 == ticket;
      store_to_device(queue->doorbell,
                      is_last ? control_segment(ticket, opcode, queue->number, segments, 0).low
                              : load_relaxed(slot_of(*queue, filled_end - 1)));
    }
    store_after_fence(&queue->published, filled_end);
  }

 private:
  // A completion stands for all before it, so each look is twice as far ahead as the last. A
  // failure is never news: the host reports it, and that ends the wait.
  ISOMEM_FN void take_completions() const {
    uint64_t progress = load_relaxed(&queue->progress);
    ISOMEM_NO_UNROLL
    for (uint32_t ahead = 0; ahead < queue->depth; ahead = 2 * ahead + 1) {
      const auto complete = static_cast<uint32_t>(progress);
      if (complete == load_relaxed(&queue->tickets)) return;
      const uint32_t index = static_cast<uint32_t>(progress >> 32) + ahead;
      const CompletionEnd end = completion_at(*queue, index);
      if (!end.is_success(index, queue->completion_count)) return;
      acquire_polled();
      progress = uint64_t{index + 1} << 32 | (complete + end.covers(complete));
      store_release(&queue->progress, progress);
    }
  }

  ISOMEM_FN uint32_t* written_word(uint32_t at) const {
    return queue->written + (at & (queue->request_count - 1)) / 32;
  }
};

ISOMEM_END_CORE
