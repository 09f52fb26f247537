// Turns transport operations into work requests (WRs), and their CQEs into completions.
#include "connection.hpp"

#include <isomem/plugin/transport/table.hpp>

namespace isomem::ibrc {

Connection::Connection(int32_t pe, const EndpointInfo& peer, const Port& port,
                       SharedResources& shared, uint32_t depth, plugin::Outcomes& outcomes)
    : pe_(pe), peer_(peer), port_(port), shared_(shared), depth_(depth), outcomes_(outcomes) {
  // Verbs has no query for the largest inline size, so this tries several.
  for (const uint32_t bytes : {128, 32, 0}) {
    ibv_qp_init_attr attributes{
        .send_cq = port.cq(),
        .recv_cq = port.cq(),
        .srq = shared.srq(),
        .cap = {.max_send_wr = depth, .max_send_sge = 1, .max_inline_data = bytes},
        .qp_type = IBV_QPT_RC};
    qp_.reset(ibv_create_qp(port.pd(), &attributes));
    inline_bytes_ = bytes;
    if (qp_) break;
  }
  checked(qp_.get(), "ibv_create_qp");
}

void Connection::connect(const ConnectMessage& message) {
  port_.connect_qp(*qp_, psn_, {peer_.port_address, message.qpn, message.psn});
  connected_ = true;
}

size_t Connection::post(std::span<const isomem_operation> operations) {
  WrChain chain;
  size_t taken = 0;
  while (taken < operations.size() && has_room(operations[taken], chain)) {
    add(operations[taken++], chain);
  }
  if (chain.count == 0) return taken;
  chain.wrs[chain.count - 1].next = nullptr;
  chain.wrs[chain.count - 1].send_flags |= IBV_SEND_SIGNALED;
  ibv_send_wr* bad_wr = nullptr;
  check(ibv_post_send(qp_.get(), chain.wrs.data(), &bad_wr), "ibv_post_send");
  return taken;
}

// An operation needs at most two WRs. One peer may hold only half of the send buffers, so that a
// stalled peer cannot block the others.
bool Connection::has_room(const isomem_operation& operation, const WrChain& chain) const {
  const bool needs_buffer =
      operation.kind == ISOMEM_OPERATION_SEND && operation.bytes > inline_bytes_;
  const bool has_buffer =
      !shared_.send_buffers().empty() && send_buffers_held_ != SharedResources::kSendBuffers / 2;
  return operation.pe == pe_ && chain.count + 2 <= kMaxChain && posted_.size() + 2 <= depth_ &&
         shared_.free_cqes() >= 2 && !shared_.atomic_results().empty() &&
         (!needs_buffer || has_buffer);
}

void Connection::add(const isomem_operation& operation, WrChain& chain) {
  const PostedWr posted{operation.kind, uint32_t(operation.bytes), operation.cookie};
  if (operation.kind == ISOMEM_OPERATION_FLUSH) {
    if (!unflushed_ && posted_.empty()) return outcomes_.complete(operation.cookie);
    return add_flush(posted, chain);
  }
  const bool is_send = operation.kind == ISOMEM_OPERATION_SEND;
  const bool is_put = operation.kind == ISOMEM_OPERATION_PUT;
  const RemoteKey key = is_send ? host_flush_target().key : plugin::read_key<RemoteKey>(operation);

  // PCIe orders writes only along one path, and host and GPU memory are on different paths. So a
  // flush and a fence come between a write to one and a write to the other.
  const bool changes_path =
      (is_put || is_send) && unflushed_ && unflushed_->key.memory != key.memory;
  if (changes_path) add_flush({ISOMEM_OPERATION_FLUSH}, chain);

  if (is_send) {
    add_send(operation, chain);
  } else if (is_put || operation.kind == ISOMEM_OPERATION_GET) {
    const auto* local = reinterpret_cast<const Registration*>(operation.local_registration);
    if (local == nullptr) throw std::invalid_argument("its local memory is not registered");
    const ibv_sge sge{reinterpret_cast<uint64_t>(operation.local), posted.bytes, local->mr->lkey};
    ibv_send_wr& wr = append(posted, is_put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, sge, chain);
    wr.wr.rdma = {operation.remote_address, key.rkey};
    if (is_put && local->memory == ISOMEM_MEMORY_HOST && posted.bytes <= inline_bytes_) {
      wr.send_flags = IBV_SEND_INLINE;
    }
  } else {
    add_atomic(operation, chain);
  }
  if (changes_path) chain.wrs[chain.count - 1].send_flags |= IBV_SEND_FENCE;
  if (!is_put) return;
  unflushed_ = key.memory == ISOMEM_MEMORY_HOST ? host_flush_target()
                                                : FlushTarget{operation.remote_address, key};
}

// The message is sent inline or copied into a send buffer, so the operation completes at once.
void Connection::add_send(const isomem_operation& operation, WrChain& chain) {
  PostedWr posted{operation.kind, uint32_t(operation.bytes)};
  const void* message = operation.local;
  if (operation.bytes > inline_bytes_) {
    posted.send_buffer = shared_.send_buffers().take();
    ++send_buffers_held_;
    message = std::memcpy(posted.send_buffer, message, operation.bytes);
  }
  ibv_send_wr& wr = append(posted, IBV_WR_SEND, shared_.sge(message, operation.bytes), chain);
  if (posted.send_buffer == nullptr) wr.send_flags = IBV_SEND_INLINE;
  outcomes_.complete(operation.cookie);
}

void Connection::add_atomic(const isomem_operation& operation, WrChain& chain) {
  const bool adds = operation.kind == ISOMEM_OPERATION_FETCH_ADD;
  const PostedWr posted{operation.kind, 8, operation.cookie, nullptr,
                        shared_.atomic_results().take()};
  ibv_send_wr& wr = append(posted, adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
                           shared_.sge(posted.atomic_result, 8), chain);
  wr.wr.atomic = {operation.remote_address, adds ? operation.operand : operation.compare,
                  operation.operand, plugin::read_key<RemoteKey>(operation).rkey};
}

// An RDMA write is acknowledged when the peer's NIC has it, which may be before it is in memory. An
// RDMA read that follows it completes only after the write is in memory.
void Connection::add_flush(const PostedWr& posted, WrChain& chain) {
  const FlushTarget target = unflushed_.value_or(host_flush_target());
  append(posted, IBV_WR_RDMA_READ, shared_.flush_sink(), chain).wr.rdma = {target.address,
                                                                           target.key.rkey};
  unflushed_.reset();
}

ibv_send_wr& Connection::append(const PostedWr& posted, ibv_wr_opcode opcode, ibv_sge sge,
                                WrChain& chain) {
  const WrId id{WrId::kSend, uint32_t(pe_), uint32_t(retired_ + posted_.size())};
  posted_.push_back(posted);
  --shared_.free_cqes();
  const size_t index = chain.count++;
  chain.sges[index] = sge;
  return chain.wrs[index] = {.wr_id = std::bit_cast<uint64_t>(id),
                             .next = chain.wrs.data() + index + 1,
                             .sg_list = &chain.sges[index],
                             .num_sge = 1,
                             .opcode = opcode};
}

// A QP completes WRs in order, so a CQE also completes the unsignaled WRs before it.
void Connection::completed(const ibv_wc& wc) {
  const uint32_t earlier = std::bit_cast<WrId>(wc.wr_id).number - retired_;
  if (earlier >= posted_.size()) return;
  for (uint32_t i = 0; i < earlier; ++i) retire();
  if (wc.status != IBV_WC_SUCCESS) {
    outcomes_.fail(
        pe_, fmt::format("{} failed on {}: {} (status {}, vendor error {})",
                         plugin::describe(posted_.front().kind, posted_.front().bytes, pe_),
                         port_.name(), ibv_wc_status_str(wc.status), static_cast<int>(wc.status),
                         wc.vendor_err));
  }
  retire();
}

void Connection::retire() {
  const PostedWr& posted = posted_.front();
  if (posted.cookie && !outcomes_.has_failed(pe_)) {
    outcomes_.complete(*posted.cookie, posted.atomic_result != nullptr ? *posted.atomic_result : 0);
  }
  if (posted.atomic_result != nullptr) shared_.atomic_results().give_back(posted.atomic_result);
  if (posted.send_buffer != nullptr) {
    shared_.send_buffers().give_back(posted.send_buffer);
    --send_buffers_held_;
  }
  ++shared_.free_cqes();
  ++retired_;
  posted_.pop_front();
}

}  // namespace isomem::ibrc
