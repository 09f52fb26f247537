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
  // Takes requests, before ticket `end`, for as long as `accept` does. It must refuse those that
  // await a reply.
  template <class Accept>
  void take_while(uint64_t end, Accept accept);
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
  static bool read_slot(const isomem_ring_host& host, uint64_t ticket, isomem_request& request,
                        uint64_t& mail);

  isomem_ring_host* host_;
  isomem_ring* device_half_;
  uint64_t taken_ = 0;
  std::vector<Reply> replies_;
};

[[gnu::always_inline]] inline bool RingReader::read_slot(const isomem_ring_host& host,
                                                         uint64_t ticket, isomem_request& request,
                                                         uint64_t& mail) {
  constexpr uint64_t kSlotsAhead = 64;  // The GPU's writes leave nothing in this core's cache.
  const uint64_t slot = ticket % ISOMEM_RING_SLOTS;
  const uint64_t tag = tag_of(ticket);
  const uint64_t header = core::load_acquire(&host.heads[slot].words[0]) ^ tag;
  const uint64_t symmetric = core::load_acquire(&host.heads[slot].words[1]) ^ tag;
  const uint64_t operand = core::load_acquire(&host.tails[slot].words[0]) ^ tag;
  const uint64_t extent = core::load_acquire(&host.tails[slot].words[1]) ^ tag;
  if (((header | symmetric | operand | extent) & 1) != 0) return false;
  __builtin_prefetch(&host.heads[(ticket + kSlotsAhead) % ISOMEM_RING_SLOTS]);
  __builtin_prefetch(&host.tails[(ticket + kSlotsAhead) % ISOMEM_RING_SLOTS]);

  const auto field = [header](int first, int end) {
    return header >> first & ((uint64_t{1} << (end - first)) - 1);
  };
  request.kind = field(ISOMEM_SLOT_KIND, ISOMEM_SLOT_FLAGS);
  request.flags = field(ISOMEM_SLOT_FLAGS, ISOMEM_SLOT_WIDTH);
  request.width = field(ISOMEM_SLOT_WIDTH, ISOMEM_SLOT_ATOMIC);
  request.atomic = field(ISOMEM_SLOT_ATOMIC, ISOMEM_SLOT_MAIL);
  request.pe = static_cast<int32_t>(header >> ISOMEM_SLOT_PE);
  request.symmetric = symmetric >> 1;
  request.operand = operand | field(ISOMEM_SLOT_OPERAND_BIT, ISOMEM_SLOT_EXTENT_BIT);
  request.extent = extent | field(ISOMEM_SLOT_EXTENT_BIT, ISOMEM_SLOT_KIND);
  mail = field(ISOMEM_SLOT_MAIL, ISOMEM_SLOT_PE);
  return true;
}

template <class Accept>
void RingReader::take_while(uint64_t end, Accept accept) {
  const isomem_ring_host& host = *host_;
  uint64_t ticket = taken_;
  isomem_request request{};
  uint64_t mail = 0;
  while (ticket < end && read_slot(host, ticket, request, mail) && accept(request)) ++ticket;
  taken_ = ticket;
}

}  // namespace isomem::proxy
