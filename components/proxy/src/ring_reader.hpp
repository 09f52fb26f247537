// The consuming half of the ring. One thread at a time calls it.
#pragma once

#include <isomem/abi/ring.h>

#include <isomem/core/platform.hpp>
#include <vector>

#include "device.hpp"
#include "request.hpp"

namespace isomem::proxy {

class RingReader {
 public:
  struct Entry {
    isomem_request request;
    Waiter* waiter;  // Null unless the kernel awaits a reply.
    Origin origin;
  };

  explicit RingReader(Device& device);

  const isomem_ring* device_half() const { return device_half_; }

  // Takes the next request, if its slot has been filled.
  bool take(Entry& entry);
  // Lets kernels reuse the slots that have been taken.
  void release_slots() { core::store_release(&host_->consumed, taken_); }

  uint64_t taken() const { return taken_; }
  // One more than the ticket of the last filled slot, even if there are gaps before it.
  uint64_t filled_end() const;

 private:
  struct Reply final : Waiter {
    void finish() override;

    isomem_mailbox* mailbox = nullptr;
    uint64_t tag = 0;
  };

  static constexpr uint64_t tag_of(uint64_t ticket) { return ~(ticket / ISOMEM_RING_SLOTS) & 1; }
  void await_reply(Entry& entry, uint64_t mail);

  isomem_ring_host* host_;
  isomem_ring* device_half_;
  uint64_t taken_ = 0;
  std::vector<Reply> replies_;
};

inline bool RingReader::take(Entry& entry) {
  constexpr uint64_t kSlotsAhead = 64;  // The GPU's writes leave nothing in this core's cache.
  const uint64_t slot = taken_ % ISOMEM_RING_SLOTS;
  const uint64_t tag = tag_of(taken_);
  const uint64_t header = core::load_acquire(&host_->heads[slot].words[0]);
  const uint64_t symmetric = core::load_acquire(&host_->heads[slot].words[1]);
  const uint64_t operand = core::load_acquire(&host_->tails[slot].words[0]);
  const uint64_t extent = core::load_acquire(&host_->tails[slot].words[1]);
  if ((((header ^ tag) | (symmetric ^ tag) | (operand ^ tag) | (extent ^ tag)) & 1) != 0) {
    return false;
  }
  __builtin_prefetch(&host_->heads[(slot + kSlotsAhead) % ISOMEM_RING_SLOTS]);
  __builtin_prefetch(&host_->tails[(slot + kSlotsAhead) % ISOMEM_RING_SLOTS]);
  ++taken_;

  const auto field = [header](int first, int end) {
    return header >> first & ((uint64_t{1} << (end - first)) - 1);
  };
  entry = {{static_cast<uint8_t>(field(ISOMEM_SLOT_KIND, ISOMEM_SLOT_FLAGS)),
            static_cast<uint8_t>(field(ISOMEM_SLOT_FLAGS, ISOMEM_SLOT_WIDTH)),
            static_cast<uint8_t>(field(ISOMEM_SLOT_WIDTH, ISOMEM_SLOT_ATOMIC)),
            static_cast<uint8_t>(field(ISOMEM_SLOT_ATOMIC, ISOMEM_SLOT_MAIL)),
            static_cast<int32_t>(header >> ISOMEM_SLOT_PE), symmetric >> 1,
            operand - tag + field(ISOMEM_SLOT_OPERAND_BIT, ISOMEM_SLOT_EXTENT_BIT),
            extent - tag + field(ISOMEM_SLOT_EXTENT_BIT, ISOMEM_SLOT_KIND)},
           nullptr,
           Origin::kKernel};
  if ((entry.request.flags & ISOMEM_REQUEST_BLOCKING) != 0) {
    await_reply(entry, field(ISOMEM_SLOT_MAIL, ISOMEM_SLOT_PE));
  }
  return true;
}

}  // namespace isomem::proxy
