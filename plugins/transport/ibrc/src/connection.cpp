#include "connection.hpp"

#include <unistd.h>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/plugin/transport/table.hpp>

namespace isomem::ibrc {

Connection::Connection(int32_t pe, const Address& peer, const Port& port, Buffers& buffers,
                       const Tuning& tuning, plugin::Outcomes& outcomes)
    : pe_(pe), peer_(peer), port_(port), buffers_(buffers), tuning_(tuning), outcomes_(outcomes) {
  // No verb tells how much a NIC takes inline.
  for (const uint32_t bytes : {128, 32, 0}) {
    ibv_qp_init_attr shape{
        .send_cq = port.completions(),
        .recv_cq = port.completions(),
        .srq = buffers.receive_queue(),
        .cap = {.max_send_wr = tuning.depth, .max_send_sge = 1, .max_inline_data = bytes},
        .qp_type = IBV_QPT_RC};
    queue_.reset(ibv_create_qp(port.domain(), &shape));
    inline_bytes_ = bytes;
    if (queue_) break;
  }
  checked(queue_.get(), "ibv_create_qp");
  plugin::must(getentropy(&first_packet_, sizeof first_packet_), "getentropy");
  first_packet_ &= 0xffffff;
}

void Connection::join(const Offer& offer) {
  port_.tie(*queue_, first_packet_, {peer_.route, offer.queue_pair, offer.first_packet},
            tuning_.link_timeout);
  joined_ = true;
}

size_t Connection::post(std::span<const isomem_operation> operations) {
  Batch batch;
  size_t taken = 0;
  while (taken < operations.size() && has_room(operations[taken], batch)) {
    add(operations[taken++], batch);
  }
  if (batch.count == 0) return taken;
  batch.requests[batch.count - 1].next = nullptr;
  batch.requests[batch.count - 1].send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(queue_.get(), batch.requests.data(), &refused), "ibv_post_send");
  return taken;
}

// An operation takes two requests at most. A silent peer must not take every slot.
bool Connection::has_room(const isomem_operation& operation, const Batch& batch) const {
  const bool needs_slot =
      operation.kind == ISOMEM_OPERATION_SEND && operation.bytes > inline_bytes_;
  const bool has_slot = !buffers_.slots().empty() && slots_held_ != Buffers::kSlots / 2;
  return operation.pe == pe_ && batch.count + 2 <= kBatch && posted_.size() + 2 <= tuning_.depth &&
         buffers_.requests_left() >= 2 && !buffers_.words().empty() && (!needs_slot || has_slot);
}

void Connection::add(const isomem_operation& operation, Batch& batch) {
  const Request request{operation.kind, uint32_t(operation.bytes), operation.cookie};
  if (operation.kind == ISOMEM_OPERATION_FLUSH) {
    if (!unflushed_ && posted_.empty()) return outcomes_.complete(operation.cookie);
    return add_flush(request, batch);
  }
  const bool is_send = operation.kind == ISOMEM_OPERATION_SEND;
  const bool is_put = operation.kind == ISOMEM_OPERATION_PUT;
  const RemoteKey key = is_send ? host_byte().key : plugin::read_key<RemoteKey>(operation);

  // PCIe keeps writes in order only along one path, and host and GPU memory lie on two.
  const bool changes_path =
      (is_put || is_send) && unflushed_ && unflushed_->key.memory != key.memory;
  if (changes_path) add_flush({ISOMEM_OPERATION_FLUSH}, batch);

  if (is_send) {
    add_send(operation, batch);
  } else if (is_put || operation.kind == ISOMEM_OPERATION_GET) {
    const auto* local = reinterpret_cast<const Registration*>(operation.local_registration);
    if (local == nullptr) throw std::invalid_argument("its local memory is not registered");
    const ibv_sge piece{reinterpret_cast<uint64_t>(operation.local), request.bytes,
                        local->region->lkey};
    ibv_send_wr& work =
        append(request, is_put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, piece, batch);
    work.wr.rdma = {operation.remote_address, key.key};
    if (is_put && local->memory == ISOMEM_MEMORY_HOST && request.bytes <= inline_bytes_) {
      work.send_flags = IBV_SEND_INLINE;
    }
  } else {
    add_atomic(operation, batch);
  }
  if (changes_path) batch.requests[batch.count - 1].send_flags |= IBV_SEND_FENCE;
  if (!is_put) return;
  unflushed_ =
      key.memory == ISOMEM_MEMORY_HOST ? host_byte() : Written{operation.remote_address, key};
}

// The message is copied, into the request or into a slot, so it completes at once.
void Connection::add_send(const isomem_operation& operation, Batch& batch) {
  Request request{operation.kind, uint32_t(operation.bytes)};
  const void* message = operation.local;
  if (operation.bytes > inline_bytes_) {
    request.slot = buffers_.slots().take();
    ++slots_held_;
    message = std::memcpy(request.slot, message, operation.bytes);
  }
  ibv_send_wr& work = append(request, IBV_WR_SEND, buffers_.piece(message, operation.bytes), batch);
  if (request.slot == nullptr) work.send_flags = IBV_SEND_INLINE;
  outcomes_.complete(operation.cookie);
}

void Connection::add_atomic(const isomem_operation& operation, Batch& batch) {
  const bool adds = operation.kind == ISOMEM_OPERATION_FETCH_ADD;
  const Request request{operation.kind, 8, operation.cookie, nullptr, buffers_.words().take()};
  ibv_send_wr& work =
      append(request, adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
             buffers_.piece(request.word, 8), batch);
  work.wr.atomic = {operation.remote_address, adds ? operation.operand : operation.compare,
                    operation.operand, plugin::read_key<RemoteKey>(operation).key};
}

// A write is acknowledged once the peer's NIC has it. Only a read pushes it on into memory.
void Connection::add_flush(const Request& request, Batch& batch) {
  const Written written = unflushed_.value_or(host_byte());
  append(request, IBV_WR_RDMA_READ, buffers_.flush_sink(), batch).wr.rdma = {written.address,
                                                                             written.key.key};
  unflushed_.reset();
}

ibv_send_wr& Connection::append(const Request& request, ibv_wr_opcode opcode, ibv_sge piece,
                                Batch& batch) {
  const WorkId id{WorkId::kRequest, uint32_t(pe_), uint32_t(retired_ + posted_.size())};
  posted_.push_back(request);
  --buffers_.requests_left();
  const size_t index = batch.count++;
  batch.pieces[index] = piece;
  return batch.requests[index] = {.wr_id = std::bit_cast<uint64_t>(id),
                                  .next = batch.requests.data() + index + 1,
                                  .sg_list = &batch.pieces[index],
                                  .num_sge = 1,
                                  .opcode = opcode};
}

// Requests complete in order, so a completion stands for all before it.
void Connection::completed(const ibv_wc& completion) {
  const uint32_t earlier = std::bit_cast<WorkId>(completion.wr_id).number - retired_;
  if (earlier >= posted_.size()) return;
  for (uint32_t i = 0; i < earlier; ++i) retire();
  if (completion.status != IBV_WC_SUCCESS) {
    outcomes_.fail(pe_, plugin::describe(posted_.front().kind, posted_.front().bytes, pe_) +
                            " failed on " + port_.name() + ": " +
                            ibv_wc_status_str(completion.status) + " (status " +
                            std::to_string(completion.status) + ", vendor error " +
                            std::to_string(completion.vendor_err) + ")");
  }
  retire();
}

void Connection::retire() {
  const Request& request = posted_.front();
  if (request.cookie && !outcomes_.has_failed(pe_)) {
    outcomes_.complete(*request.cookie, request.word != nullptr ? *request.word : 0);
  }
  if (request.word != nullptr) buffers_.words().give_back(request.word);
  if (request.slot != nullptr) {
    buffers_.slots().give_back(request.slot);
    --slots_held_;
  }
  ++buffers_.requests_left();
  ++retired_;
  posted_.pop_front();
}

}  // namespace isomem::ibrc
