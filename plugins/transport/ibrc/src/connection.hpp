// The reliable queue pair to one peer, and the operations that are on it.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include <isomem/plugin/transport/outcomes.hpp>
#include "buffers.hpp"

namespace isomem::ibrc {

struct Registration {
  MemoryRegion region;
  int32_t memory;
};

struct RemoteKey {
  uint32_t key;
  int32_t memory;
};

struct Tuning {
  uint32_t depth;
  int link_timeout;
};

class Connection {
 public:
  Connection(int32_t pe, const Address& peer, const Port& port, Buffers& buffers,
             const Tuning& tuning, plugin::Outcomes& outcomes);

  uint32_t queue_number() const { return queue_->qp_num; }
  uint32_t first_packet() const { return first_packet_; }
  bool joined() const { return joined_; }
  // Ties the queue pair to the peer's. It may send once that one is tied to it too.
  void join(const Offer& offer);

  // Posts as many as there is room for, with one doorbell and one completion.
  size_t post(std::span<const isomem_operation> operations);
  void completed(const ibv_wc& completion);

 private:
  static constexpr size_t kBatch = 32;

  struct Request {
    uint32_t kind;
    uint32_t bytes;
    std::optional<uint64_t> cookie;
    Slot* slot = nullptr;
    uint64_t* word = nullptr;
  };

  // A byte of the memory, host or GPU, that PUTs have gone to since the last flush.
  struct Written {
    uint64_t address;
    RemoteKey key;
  };

  struct Batch {
    std::array<ibv_send_wr, kBatch> requests;
    std::array<ibv_sge, kBatch> pieces;
    size_t count = 0;
  };

  bool has_room(const isomem_operation& operation, const Batch& batch) const;
  void add(const isomem_operation& operation, Batch& batch);
  void add_send(const isomem_operation& operation, Batch& batch);
  void add_atomic(const isomem_operation& operation, Batch& batch);
  void add_flush(const Request& request, Batch& batch);
  ibv_send_wr& append(const Request& request, ibv_wr_opcode opcode, ibv_sge piece, Batch& batch);
  Written host_byte() const { return {peer_.flush_address, {peer_.flush_key, ISOMEM_MEMORY_HOST}}; }
  void retire();

  int32_t pe_;
  Address peer_;
  const Port& port_;
  Buffers& buffers_;
  Tuning tuning_;
  plugin::Outcomes& outcomes_;
  QueuePair queue_;
  uint32_t inline_bytes_ = 0;
  uint32_t first_packet_ = 0;
  bool joined_ = false;
  std::deque<Request> posted_;
  uint32_t retired_ = 0;  // The number of the first in `posted_`.
  size_t slots_held_ = 0;
  std::optional<Written> unflushed_;
};

}  // namespace isomem::ibrc
