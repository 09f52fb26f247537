#include "ring_reader.hpp"

#include <algorithm>
#include <cstring>

namespace isomem::proxy {

RingReader::RingReader(Device& device)
    : host_(static_cast<isomem_ring_host*>(device.allocate_pinned(sizeof *host_))),
      device_half_(static_cast<isomem_ring*>(device.allocate(sizeof *device_half_))),
      replies_(ISOMEM_RING_MAILBOXES) {
  std::memset(host_, 0, sizeof *host_);
  // The mailboxes' memory lends itself as the pinned source of this one copy.
  static_assert(sizeof(isomem_ring) <= sizeof host_->mailboxes);
  auto* initial = reinterpret_cast<char*>(host_->mailboxes);
  const isomem_ring fresh{.host = host_};
  std::memcpy(initial, &fresh, sizeof fresh);
  device.start_upload(device_half_, initial, sizeof fresh);
  device.finish_copies();
  std::memset(initial, 0, sizeof fresh);
}

bool RingReader::take(Entry& entry) {
  uint64_t mail = 0;
  if (!read_slot(*host_, taken_, entry.request, mail)) return false;
  ++taken_;
  entry.waiter = nullptr;
  entry.origin = Origin::kKernel;
  if ((entry.request.flags & ISOMEM_REQUEST_BLOCKING) == 0) return true;

  Reply& reply = replies_[mail % ISOMEM_RING_MAILBOXES];
  reply = {};
  reply.mailbox = &host_->mailboxes[mail % ISOMEM_RING_MAILBOXES];
  reply.tag = ~(mail / ISOMEM_RING_MAILBOXES) & 1;
  entry.waiter = &reply;
  if (entry.request.operand == address_of(reply.mailbox->data)) entry.origin = Origin::kMailbox;
  return true;
}

void RingReader::Reply::finish() {
  const uint64_t status = tag | (failure != nullptr ? uint64_t{ISOMEM_REPLY_FAILED} : 0);
  core::store_release(&mailbox->reply.words[0], value << 32 | status);
  core::store_release(&mailbox->reply.words[1], value >> 32 << 32 | status);
}

uint64_t RingReader::filled_end() const {
  constexpr uint64_t kSegment = ISOMEM_RING_SEGMENT_SLOTS;
  const uint64_t limit = taken_ + ISOMEM_RING_SLOTS;
  for (uint64_t after = (limit - 1) / kSegment + 1; after * kSegment > taken_; --after) {
    const uint64_t segment = after - 1;
    if (core::load_acquire(&host_->marks[segment % ISOMEM_RING_SEGMENT_MARKS]) != after) continue;
    const uint64_t first = std::max(segment * kSegment, taken_);
    for (uint64_t end = std::min(after * kSegment, limit); end > first; --end) {
      const uint64_t header =
          core::load_acquire(&host_->heads[(end - 1) % ISOMEM_RING_SLOTS].words[0]);
      if ((header & 1) == tag_of(end - 1)) return end;
    }
  }
  return taken_;
}

}  // namespace isomem::proxy
