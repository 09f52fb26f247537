// An open InfiniBand or RoCE port, with the protection domain (PD) and completion queue (CQ) that
// all its queue pairs (QPs) share.
#pragma once

#include <infiniband/verbs.h>
#include <isomem/abi/transport.h>

#include <cerrno>
#include <optional>
#include <string>

#include <isomem/plugin/transport/pool.hpp>

namespace isomem::verbs {

using QueuePair = plugin::Handle<ibv_qp, ibv_destroy_qp>;
using MemoryRegion = plugin::Handle<ibv_mr, ibv_dereg_mr>;

// A verb returns an errno value, or returns null and sets errno. These throw in either case.
void check(int error, const char* call);
template <class T>
T* checked(T* made, const char* call) {
  if (made == nullptr) check(errno != 0 ? errno : EINVAL, call);
  return made;
}

// Moves a QP to `state`. `fields` are the IBV_QP_* bits of the attributes that this step sets.
void move_qp(ibv_qp& qp, ibv_qp_state state, ibv_qp_attr attributes, int fields);

// A first packet sequence number (PSN) for a QP.
uint32_t random_psn();

// What a peer must know about a port to connect a QP to it.
struct PortAddress {
  ibv_gid gid;
  uint16_t lid;
  uint8_t mtu;            // An ibv_mtu.
  uint8_t max_rd_atomic;  // How many RDMA reads and atomics may be outstanding on a QP.
};

// The other end of a reliable connection (RC): its QP number and first PSN.
struct RemoteQp {
  PortAddress address;
  uint32_t qpn;
  uint32_t psn;
};

class Port {
 public:
  explicit Port(const isomem_transport_args& args);

  const std::string& name() const { return name_; }
  uint8_t number() const { return number_; }
  uint16_t pkey_index() const { return pkey_index_; }
  const ibv_device_attr& device() const { return device_; }
  uint32_t max_transfer_bytes() const { return port_.max_msg_sz; }
  ibv_pd* pd() const { return pd_.get(); }
  ibv_cq* cq() const { return cq_.get(); }
  ibv_comp_channel* comp_channel() const { return comp_channel_.get(); }

  PortAddress address() const;
  ibv_ah_attr ah_attr_for(const PortAddress& peer) const;
  // Moves a new RC QP through the states INIT and RTR to RTS. `psn` is its own first PSN.
  void connect_qp(ibv_qp& qp, uint32_t psn, const RemoteQp& peer) const;
  MemoryRegion register_memory(const isomem_memory_range& range) const;

 private:
  void choose_gid(std::optional<int> wanted);  // Unless it is an index, the best GID is taken.

  std::string name_;
  uint8_t number_ = 0;
  ibv_device_attr device_{};
  ibv_port_attr port_{};
  ibv_gid_entry gid_{};
  uint8_t service_level_;
  uint8_t traffic_class_;
  uint16_t pkey_index_;  // An index into the port's table of partition keys.
  uint8_t retry_count_;
  uint8_t timeout_exponent_;
  bool force_grh_;
  plugin::Handle<ibv_context, ibv_close_device> context_;
  plugin::Handle<ibv_pd, ibv_dealloc_pd> pd_;
  plugin::Handle<ibv_comp_channel, ibv_destroy_comp_channel> comp_channel_;
  plugin::Handle<ibv_cq, ibv_destroy_cq> cq_;
};

enum class Access { kLocal, kRemote };

// A T in host memory that is registered with the NIC as a memory region (MR).
template <class T>
class Registered {
 public:
  Registered(const Port& port, Access access)
      : mr_(port.register_memory({.address = value_.get(),
                                  .bytes = sizeof(T),
                                  .dmabuf = -1,
                                  .remote_access = access == Access::kRemote})) {}

  T* operator->() const { return value_.get(); }
  const ibv_mr& mr() const { return *mr_; }
  ibv_sge sge(const void* address, size_t bytes) const {
    return {reinterpret_cast<uint64_t>(address), uint32_t(bytes), mr_->lkey};
  }

 private:
  std::unique_ptr<T> value_ = std::make_unique_for_overwrite<T>();
  MemoryRegion mr_;
};

}  // namespace isomem::verbs
