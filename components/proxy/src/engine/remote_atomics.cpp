// How a requester does atomics. All atomics on a region take one route, since those of a NIC, a CPU
// and a copy engine are not atomic against each other.
#include "engine/requester.hpp"

namespace isomem::proxy {

bool Requester::atomic(const Task& task) {
  const Region& region = resources_.regions.symmetric(task.request.symmetric);
  const uint64_t offset = region.offset_of(task.request.symmetric);
  return region.nic_atomics ? atomic_by_nic(task, *region.remote(pe_), offset)
                            : atomic_by_message(task, region.place + offset);
}

bool Requester::atomic_by_message(const Task& task, uint64_t place) {
  if (!may_use(kMessages)) return false;
  const isomem_request& request = task.request;
  const AtomicOperands operands{request.operand, request.extent};
  Record record{RecordKind::kAtomic, request.width, request.atomic, 0, sizeof operands, place};
  char* room = nullptr;
  if (Waiter* waiter = task.waiter) {
    record.kind = RecordKind::kFetchAtomic;
    room = ask(record, sizeof operands,
               {{reinterpret_cast<char*>(&waiter->value)}, sizeof waiter->value, waiter});
  } else {
    room = outbox_.add_record(record, sizeof operands);
    has_unconfirmed_records_ |= room != nullptr;
  }
  if (room != nullptr) std::memcpy(room, &operands, sizeof operands);
  return room != nullptr;
}

bool Requester::atomic_by_nic(const Task& task, const RemoteRegion& remote, uint64_t offset) {
  if (!may_use(kNicAtomics) || !outbox_.can_post()) return false;
  const isomem_request& request = task.request;
  const auto shift = static_cast<uint8_t>(offset % 8 * 8);
  isomem_operation operation{.kind = ISOMEM_OPERATION_FETCH_ADD,
                             .bytes = sizeof(uint64_t),
                             .remote_address = remote.address + offset - offset % 8,
                             .remote_key = &remote.key};
  const bool whole_word = request.width == sizeof(uint64_t);
  if (whole_word && request.atomic == ISOMEM_ATOMIC_ADD) {
    operation.operand = request.operand;
  } else if (whole_word && request.atomic == ISOMEM_ATOMIC_COMPARE_SWAP) {
    operation.kind = ISOMEM_OPERATION_COMPARE_SWAP;
    operation.operand = request.operand;
    operation.compare = request.extent;
  } else if (request.atomic != ISOMEM_ATOMIC_FETCH) {
    return emulate(task, operation, shift);
  }
  outbox_.post(operation,
               {.shift = shift, .bytes = request.width, .waiter = task.waiter, .requester = this});
  ++nic_atomics_;
  return true;
}

// One step of a compare-and-swap loop on the whole word. Such loops run one at a time, since those
// of one PE on one word would only defeat each other.
bool Requester::emulate(const Task& task, isomem_operation operation, unsigned shift) {
  if (nic_atomics_ != 0) return false;
  const uint64_t mask = mask_of_width(task.request.width);
  const uint64_t word = last_fetched_;  // At first only a guess, but a good one for a busy word.
  const uint64_t old = word >> shift & mask;
  const uint64_t updated = word ^ (old ^ Atomic::of(task.request).applied_to(old)) << shift;
  if (guess_ && (word == *guess_ || updated == word)) {
    if (task.waiter != nullptr) task.waiter->value = old;
    last_fetched_ = updated;
    guess_.reset();
    return true;
  }
  guess_ = word;
  operation.kind = ISOMEM_OPERATION_COMPARE_SWAP;
  operation.operand = updated;
  operation.compare = word;
  outbox_.post(operation, {.requester = this});
  ++nic_atomics_;
  return false;
}

}  // namespace isomem::proxy
