// One open port of a NIC, with what all its queue pairs share.
#pragma once

#include <infiniband/verbs.h>
#include <isomem/abi/transport.h>

#include <optional>
#include <string>

#include <isomem/plugin/transport/pool.hpp>
#include <isomem/support/error.hpp>
#include <isomem/support/services.hpp>

namespace isomem::ibrc {

using QueuePair = plugin::Handle<ibv_qp, ibv_destroy_qp>;
using MemoryRegion = plugin::Handle<ibv_mr, ibv_dereg_mr>;

// Verbs give an errno value, or null and set errno.
void check(int error, const char* call);
template <class T>
T* checked(T* made, const char* call) {
  if (made == nullptr) check(errno != 0 ? errno : EINVAL, call);
  return made;
}

// How to reach a port.
struct Route {
  ibv_gid gid;
  uint16_t lid;
  uint8_t mtu;            // An ibv_mtu.
  uint8_t reads_at_once;  // RDMA reads and atomics, as initiator or as target.
};

// The other end of a reliable queue pair.
struct FarEnd {
  Route route;
  uint32_t queue_pair;
  uint32_t first_packet;
};

// All work shares one completion queue, so a request's id says whose it is.
struct WorkId {
  enum Owner : uint32_t { kRequest, kReceive, kOfferSent, kOfferReceived };
  Owner owner : 2;
  uint32_t pe : 30;
  uint32_t number;
};

class Port {
 public:
  explicit Port(const isomem_transport_args& args);

  const std::string& name() const { return name_; }
  uint8_t number() const { return number_; }
  uint16_t partition() const { return partition_; }
  const ibv_device_attr& device() const { return device_; }
  uint32_t max_transfer_bytes() const { return port_.max_msg_sz; }
  ibv_pd* domain() const { return domain_.get(); }
  ibv_cq* completions() const { return completions_.get(); }
  ibv_comp_channel* events() const { return events_.get(); }

  Route route() const;
  ibv_ah_attr path_to(const Route& peer) const;
  // Takes a new queue pair through its states, until it is ready to send.
  void tie(ibv_qp& queue, uint32_t first_packet, const FarEnd& peer, int link_timeout) const;
  MemoryRegion register_memory(const isomem_memory_range& range) const;

 private:
  void choose_gid(int wanted);

  std::string name_;
  uint8_t number_ = 0;
  ibv_device_attr device_{};
  ibv_port_attr port_{};
  ibv_gid_entry gid_{};
  uint8_t service_level_;
  uint8_t traffic_class_;
  uint16_t partition_;  // An index in the port's table of keys.
  uint8_t retries_;
  std::optional<uint8_t> timeout_exponent_;
  bool always_global_;
  plugin::Handle<ibv_context, ibv_close_device> context_;
  plugin::Handle<ibv_pd, ibv_dealloc_pd> domain_;
  plugin::Handle<ibv_comp_channel, ibv_destroy_comp_channel> events_;
  plugin::Handle<ibv_cq, ibv_destroy_cq> completions_;
};

// A T in memory that the NIC may read and write.
template <class T>
class Pinned {
 public:
  Pinned(const Port& port, bool remote_access)
      : region_(port.register_memory({.address = value_.get(),
                                      .bytes = sizeof(T),
                                      .dmabuf = -1,
                                      .remote_access = remote_access})) {}

  T* operator->() const { return value_.get(); }
  const ibv_mr& region() const { return *region_; }
  ibv_sge piece(const void* address, size_t bytes) const {
    return {reinterpret_cast<uint64_t>(address), uint32_t(bytes), region_->lkey};
  }

 private:
  std::unique_ptr<T> value_ = std::make_unique_for_overwrite<T>();
  MemoryRegion region_;
};

}  // namespace isomem::ibrc
