// What all connections share, so that memory does not grow with the number of peers: the shared
// receive queue (SRQ), send buffers, buffers for the results of atomics, and CQ entries (CQEs).
#pragma once

#include <array>
#include <bit>
#include <span>

#include "connection_manager.hpp"

namespace isomem::ibrc {

using MessageBuffer = std::array<char, 16 << 10>;

class SharedResources {
 public:
  static constexpr uint32_t kReceives = 256;
  static constexpr size_t kSendBuffers = 128;
  static constexpr size_t kAtomicResults = 1024;

  explicit SharedResources(const Port& port)
      : memory_(port, Access::kLocal),
        flush_target_(port, Access::kRemote),
        free_cqes_(port.cq()->cqe -
                   int(kReceives + ConnectionManager::kSends + ConnectionManager::kReceives)) {
    flush_target_->fill(0);
    ibv_srq_init_attr attributes{.attr = {.max_wr = kReceives, .max_sge = 1}};
    srq_.reset(checked(ibv_create_srq(port.pd(), &attributes), "ibv_create_srq"));
    for (uint32_t index = 0; index < kReceives; ++index) post_receive(index);
  }

  ibv_srq* srq() const { return srq_.get(); }
  const char* received(uint32_t index) const { return memory_->receives[index].data(); }
  void post_receive(uint32_t index) {
    ibv_sge buffer = sge(&memory_->receives[index], sizeof(MessageBuffer));
    ibv_recv_wr wr{std::bit_cast<uint64_t>(WrId{WrId::kReceive, 0, index}), nullptr, &buffer, 1};
    ibv_recv_wr* bad_wr = nullptr;
    check(ibv_post_srq_recv(srq_.get(), &wr, &bad_wr), "ibv_post_srq_recv");
  }

  ibv_sge sge(const void* address, size_t bytes) const { return memory_.sge(address, bytes); }
  // A flush is an RDMA read of one byte into flush_sink(). Peers read it from flush_target().
  ibv_sge flush_sink() const { return sge(&memory_->sink, 1); }
  const ibv_mr& flush_target() const { return flush_target_.mr(); }

  // Each posted WR reserves a CQE, because after an error even unsignaled WRs complete with one.
  int& free_cqes() { return free_cqes_; }
  plugin::Pool<MessageBuffer>& send_buffers() { return send_buffers_; }
  plugin::Pool<uint64_t>& atomic_results() { return atomic_results_; }

 private:
  struct Memory {
    alignas(4096) MessageBuffer receives[kReceives];
    MessageBuffer send_buffers[kSendBuffers];
    uint64_t atomic_results[kAtomicResults];
    uint64_t sink;
  };
  Registered<Memory> memory_;
  Registered<std::array<char, 8>> flush_target_;
  plugin::Handle<ibv_srq, ibv_destroy_srq> srq_;
  int free_cqes_;
  plugin::Pool<MessageBuffer> send_buffers_{memory_->send_buffers, kSendBuffers};
  plugin::Pool<uint64_t> atomic_results_{memory_->atomic_results, kAtomicResults};
};

}  // namespace isomem::ibrc
