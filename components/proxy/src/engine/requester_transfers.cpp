// Splits puts and gets into pieces, and chooses a message, staged RMA or direct RMA for each.
#include <algorithm>

#include "engine/requester.hpp"

namespace isomem::proxy {
namespace {

// If the target's CPU performs RMA anyway, transfers up to this size are batched in messages.
constexpr uint64_t kMaxBytesByMessage = 8192;
// Up to this size, copying is cheaper than waiting for the NIC to read the caller's memory.
constexpr uint64_t kMaxBytesToCopy = 1024;
// All queues to a peer share one in-order connection. So once the program has created queues, each
// limits its bytes in flight, and sends small pieces between which the others can send.
constexpr uint64_t kMaxBytesOfSharedPiece = 256 << 10;
constexpr uint64_t kMaxBytesInFlight = 2 << 20;

constexpr bool is_get(const isomem_request& request) {
  return request.kind == ISOMEM_REQUEST_GET || request.kind == ISOMEM_REQUEST_GET_VALUE;
}

}  // namespace

bool Requester::transfer(Task& task) {
  while (task.bytes_done < bytes_of(task.request)) {
    const Piece piece = next_piece(task);
    const uint64_t issued = is_get(task.request) ? get(piece, task) : put(piece, task);
    if (issued == 0) return false;
    task.bytes_done += issued;
  }
  return true;
}

Requester::Piece Requester::next_piece(Task& task) {
  isomem_request& request = task.request;
  const uint64_t address = request.symmetric + task.bytes_done;
  const Region& region = resources_.regions.symmetric(address);
  const uint64_t offset = region.offset_of(address);

  Location local = task.local;
  if (request.kind == ISOMEM_REQUEST_GET_VALUE) {
    local = {reinterpret_cast<char*>(&task.waiter->value)};
  } else if (!has_local_operand(request)) {
    local = {reinterpret_cast<char*>(&request) + offsetof(isomem_request, operand)};
  }
  Piece piece{region, offset, std::min(bytes_of(request) - task.bytes_done, region.bytes - offset),
              local + task.bytes_done};
  if (offloaded_ || bytes_of(request) > kMaxBytesByMessage) choose_rma(piece, task);
  if (!piece.direct) piece.bytes = std::min(piece.bytes, send_queue_.max_payload());
  if (resources_.created_queues != 0) piece.bytes = std::min(piece.bytes, kMaxBytesOfSharedPiece);
  return piece;
}

void Requester::choose_rma(Piece& piece, const Task& task) {
  const Transport& transport = resources_.transport;
  const RemoteRegion* remote = rma_target(piece.region);
  if (remote == nullptr) return;

  if (piece.local.on_device() || bytes_of(task.request) > kMaxBytesToCopy) {
    const uint64_t address = address_of(piece.local.address);
    const Region* own = resources_.regions.local(address);
    if (own != nullptr && own->registration.valid) {
      piece.direct = true;
      piece.registration = own->registration.handle.get();
      piece.bytes = std::min(piece.bytes, own->bytes - own->offset_of(address));
    } else {
      piece.direct = !piece.local.on_device() && transport.has(ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY);
    }
  }
  if (piece.direct || resources_.buffers.serve_rma()) {
    piece.remote = remote;
    piece.bytes = std::min(piece.bytes, transport.capabilities().max_transfer_bytes);
  }
}

// Whether this queue may issue more. One that has data in flight leaves a part of the send queue to
// the others.
bool Requester::is_within_share() const {
  return resources_.created_queues == 0 || bytes_in_flight_ == 0 ||
         (bytes_in_flight_ < kMaxBytesInFlight && send_queue_.has_room_to_spare());
}

uint64_t Requester::put(const Piece& piece, const Task& task) {
  if (piece.direct) {
    return is_within_share() && may_use(kPuts)
               ? post_direct(ISOMEM_OPERATION_PUT, piece, task.waiter)
               : 0;
  }
  char* room = room_for_put(piece.region, piece.remote, piece.offset, piece.bytes);
  if (room == nullptr) return 0;
  if (has_local_operand(task.request)) {
    resources_.memory.read(room, piece.local, piece.bytes);
  } else {
    std::memcpy(room, piece.local.address, piece.bytes);
  }
  return piece.bytes;
}

size_t Requester::put_immediately(SendQueue::Values values, unsigned width) {
  const Region& region = resources_.regions.symmetric_or_empty(values[0].symmetric);
  const WordRange words{address_of(region.start.address), region.bytes, width};
  if (region.bytes == 0 || !is_word(0, width) || !words.holds(values[0].symmetric)) return 0;
  const RemoteRegion* remote = rma_target_of_values(region);
  if (!tasks_.empty() || !may_use(remote == nullptr ? kMessages : kPuts)) return 0;
  const size_t taken = remote == nullptr
                           ? send_queue_.add_writes(values, words, region.wire_address)
                           : send_queue_.add_staged_puts(values, words, *remote);
  (remote == nullptr ? has_unconfirmed_records_ : has_unflushed_puts_) |= taken != 0;
  return taken;
}

uint64_t Requester::get(const Piece& piece, const Task& task) {
  if (!is_within_share() || !may_use(piece.remote == nullptr ? kMessages : kGets)) return 0;
  if (piece.direct) return post_direct(ISOMEM_OPERATION_GET, piece, task.waiter);

  const auto bytes = static_cast<uint32_t>(piece.bytes);
  if (piece.remote == nullptr) {
    const Record read{.kind = RecordKind::kRead,
                      .bytes = bytes,
                      .wire_address = piece.region.wire_address + piece.offset};
    return add_record_with_response(read, 0, {piece.local, bytes, task.waiter}) != nullptr ? bytes
                                                                                           : 0;
  }
  PendingOp* pending =
      send_queue_.add_staged_get(*piece.remote, piece.offset, bytes, piece.local, task.waiter);
  if (pending == nullptr) return 0;
  pending->requester = this;
  ++gets_;
  bytes_in_flight_ += bytes;
  return bytes;
}

uint64_t Requester::post_direct(uint32_t kind, const Piece& piece, Waiter* waiter) {
  if (!send_queue_.can_post()) return 0;
  // A piece that was cut before the program created queues may overflow 32 bits. Capping its count
  // is harmless, since it uses up the queue's share either way.
  const auto counted = static_cast<uint32_t>(std::min(piece.bytes, kMaxBytesInFlight));
  bytes_in_flight_ += counted;
  send_queue_.post({.kind = kind,
                    .local = piece.local.address,
                    .local_registration = piece.registration,
                    .bytes = piece.bytes,
                    .remote_address = piece.remote->address + piece.offset,
                    .remote_key = &piece.remote->key},
                   {.bytes = counted, .waiter = waiter, .requester = this});
  has_unflushed_puts_ |= kind == ISOMEM_OPERATION_PUT;
  ++(kind == ISOMEM_OPERATION_PUT ? direct_puts_ : gets_);
  return piece.bytes;
}

}  // namespace isomem::proxy
