// The RC QP to one peer, and the work requests (WRs) that are posted on it.
#pragma once

#include <deque>
#include <optional>

#include <isomem/plugin/transport/outcomes.hpp>
#include "shared_resources.hpp"

namespace isomem::ibrc {

struct Registration {
  MemoryRegion mr;
  int32_t memory;
};

struct RemoteKey {
  uint32_t rkey;
  int32_t memory;
};

class Connection {
 public:
  Connection(int32_t pe, const EndpointInfo& peer, const Port& port, SharedResources& shared,
             uint32_t depth, plugin::Outcomes& outcomes);

  uint32_t qpn() const { return qp_->qp_num; }
  uint32_t psn() const { return psn_; }
  bool is_connected() const { return connected_; }
  // Connects the QP to the peer's. It may send only once the peer has done the same.
  void connect(const ConnectMessage& message);

  // Posts as many operations as fit, as one chain of WRs of which only the last is signaled.
  // Returns their number.
  size_t post(std::span<const isomem_operation> operations);
  void completed(const ibv_wc& wc);

 private:
  static constexpr size_t kMaxChain = 32;

  struct PostedWr {
    uint32_t kind;
    uint32_t bytes;
    std::optional<uint64_t> cookie;
    MessageBuffer* send_buffer = nullptr;
    uint64_t* atomic_result = nullptr;
  };

  // What a flush must read: a byte in the kind of memory, host or GPU, that was last written.
  struct FlushTarget {
    uint64_t address;
    RemoteKey key;
  };

  struct WrChain {
    std::array<ibv_send_wr, kMaxChain> wrs;
    std::array<ibv_sge, kMaxChain> sges;
    size_t count = 0;
  };

  bool has_room(const isomem_operation& operation, const WrChain& chain) const;
  void add(const isomem_operation& operation, WrChain& chain);
  void add_send(const isomem_operation& operation, WrChain& chain);
  void add_atomic(const isomem_operation& operation, WrChain& chain);
  void add_flush(const PostedWr& posted, WrChain& chain);
  ibv_send_wr& append(const PostedWr& posted, ibv_wr_opcode opcode, ibv_sge sge, WrChain& chain);
  FlushTarget host_flush_target() const {
    return {peer_.flush_address, {peer_.flush_rkey, ISOMEM_MEMORY_HOST}};
  }
  void retire();

  int32_t pe_;
  EndpointInfo peer_;
  const Port& port_;
  SharedResources& shared_;
  uint32_t depth_;
  plugin::Outcomes& outcomes_;
  QueuePair qp_;
  uint32_t inline_bytes_ = 0;
  uint32_t psn_ = random_psn();
  bool connected_ = false;
  std::deque<PostedWr> posted_;
  uint32_t retired_ = 0;  // The sequence number of the first WR in `posted_`.
  size_t send_buffers_held_ = 0;
  std::optional<FlushTarget> unflushed_;
};

}  // namespace isomem::ibrc
