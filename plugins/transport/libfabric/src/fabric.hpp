// A reliable, connectionless libfabric endpoint on the provider and NIC that the settings allow.
#pragma once

#include <isomem/abi/transport.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <optional>
#include <string>

#include <isomem/plugin/transport/network_library.hpp>
#include <isomem/plugin/transport/pool.hpp>

// Use it in place of the name of one of libfabric's few exported functions; the rest are reached
// through its objects. libfabric is loaded only when it will be used, because the PSM libraries
// that distributions link into it spend 0.2 s on loading and take over SIGINT, SIGTERM and the
// signals of a crash.
#define ISOMEM_FI(function) plugin::LoadedFunction<kLibrary, #function, decltype(function)>::call

namespace isomem::libfabric {

inline constexpr char kLibrary[] = "libfabric.so.1";

struct Closer {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <class Object>
using Owned = std::unique_ptr<Object, Closer>;

using Info = plugin::Handle<fi_info, ISOMEM_FI(fi_freeinfo)>;

struct Address {
  uint8_t bytes[256];
};

struct MemoryRegion {
  Owned<fid_mr> handle;
  void* descriptor = nullptr;
  uint64_t key = 0;
  uint64_t origin = 0;  // Peers subtract this from addresses, since some providers take offsets.
};

// Returns the fi_info of the provider and NIC that this PE is to use.
Info choose_provider(const isomem_transport_args& args);

class Fabric {
 public:
  Fabric(const isomem_transport_args& args, size_t cq_entries);

  const fi_info& info() const { return *info_; }
  fid_ep* endpoint() const { return endpoint_.get(); }
  fid_cq* cq() const { return cq_.get(); }
  Address address() const;
  bool needs_local_registration() const { return has_mode(FI_MR_LOCAL); }
  bool reaches_gpu_memory() const { return gpu_.has_value(); }

  MemoryRegion register_memory(const isomem_memory_range& range, uint64_t access);
  fi_addr_t insert(const void* address);

  // The CQ's wait descriptor, or -1 if the provider has none, as with efa.
  int wait_descriptor() const { return wait_descriptor_; }
  bool may_sleep() const;

  // Cancels the posted receives, after which their buffers may be freed.
  void close_endpoint() { endpoint_.reset(); }
  bool binds_memory_to_endpoint() const { return has_mode(FI_MR_ENDPOINT); }

 private:
  bool has_mode(int bit) const { return (info_->domain_attr->mr_mode & bit) != 0; }
  void open_cq(size_t entries);

  Info info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> av_;
  Owned<fid_cq> cq_;
  Owned<fid_ep> endpoint_;
  int wait_descriptor_ = -1;
  std::optional<int> gpu_;  // CUDA's ordinal.
  uint64_t next_key_ = 1;
};

}  // namespace isomem::libfabric
