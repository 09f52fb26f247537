// What all connections share, so that memory does not grow with the number of peers: the receive
// queue, slots for outgoing messages, words for fetched values, and room in the completion queue.
#pragma once

#include <array>
#include <bit>
#include <span>

#include "offers.hpp"

namespace isomem::ibrc {

using Slot = std::array<char, 16 << 10>;

class Buffers {
 public:
  static constexpr uint32_t kReceives = 256;
  static constexpr size_t kSlots = 128;
  static constexpr size_t kWords = 1024;

  explicit Buffers(const Port& port)
      : memory_(port, false),
        flush_target_(port, true),
        requests_left_(port.completions()->cqe -
                       int(kReceives + Offers::kSends + Offers::kReceives)) {
    flush_target_->fill(0);
    ibv_srq_init_attr shape{.attr = {.max_wr = kReceives, .max_sge = 1}};
    queue_.reset(checked(ibv_create_srq(port.domain(), &shape), "ibv_create_srq"));
    for (uint32_t index = 0; index < kReceives; ++index) post_receive(index);
  }

  ibv_srq* receive_queue() const { return queue_.get(); }
  const char* received(uint32_t index) const { return memory_->receives[index].data(); }
  void post_receive(uint32_t index) {
    ibv_sge space = piece(&memory_->receives[index], sizeof(Slot));
    ibv_recv_wr request{std::bit_cast<uint64_t>(WorkId{WorkId::kReceive, 0, index}), nullptr,
                        &space, 1};
    ibv_recv_wr* refused = nullptr;
    check(ibv_post_srq_recv(queue_.get(), &request, &refused), "ibv_post_srq_recv");
  }

  ibv_sge piece(const void* address, size_t bytes) const { return memory_.piece(address, bytes); }
  // Where the byte that a flush reads is thrown away, and the host memory that peers read it from.
  ibv_sge flush_sink() const { return piece(&memory_->sink, 1); }
  const ibv_mr& flush_target() const { return flush_target_.region(); }

  // After a failure every request gets a completion, asked for or not, so each needs room.
  int& requests_left() { return requests_left_; }
  plugin::Pool<Slot>& slots() { return slots_; }
  plugin::Pool<uint64_t>& words() { return words_; }

 private:
  struct Memory {
    alignas(4096) Slot receives[kReceives];
    Slot slots[kSlots];
    uint64_t words[kWords];
    uint64_t sink;
  };
  Pinned<Memory> memory_;
  Pinned<std::array<char, 8>> flush_target_;
  plugin::Handle<ibv_srq, ibv_destroy_srq> queue_;
  int requests_left_;
  plugin::Pool<Slot> slots_{memory_->slots, kSlots};
  plugin::Pool<uint64_t> words_{memory_->words, kWords};
};

}  // namespace isomem::ibrc
