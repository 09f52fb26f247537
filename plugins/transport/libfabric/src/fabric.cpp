// Opens libfabric's objects (fabric, domain, AV, CQ and endpoint), and registers memory.
#include "fabric.hpp"

#include <dlfcn.h>
#include <rdma/fi_cm.h>

#include <isomem/support/fail.hpp>

namespace isomem::libfabric {
namespace {

void check(int result, const char* call) {
  if (result >= 0) return;
  support::fail(ISOMEM_ERROR_NETWORK, "{}: {}", call, ISOMEM_FI(fi_strerror)(-result));
}

// For the calls that end in (Object** out, void* context).
template <class Object, class Open, class... Arguments>
void open_into(Owned<Object>& owner, const char* call, Open open, Arguments... arguments) {
  Object* made = nullptr;
  check(open(arguments..., &made, nullptr), call);
  owner.reset(made);
}

// A process that has a GPU has loaded its driver already.
std::optional<int> cuda_ordinal(const char* pci_address) {
  const plugin::Handle<void, dlclose> driver(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
  if (!driver) return std::nullopt;
  const auto find =
      reinterpret_cast<int (*)(int*, const char*)>(dlsym(driver.get(), "cuDeviceGetByPCIBusId"));
  int ordinal = 0;
  return find != nullptr && find(&ordinal, pci_address) == 0 ? std::optional(ordinal)
                                                             : std::nullopt;
}

// A provider's CUDA calls could queue behind a kernel that is waiting for them, and deadlock.
bool forbid_cuda_calls([[maybe_unused]] fid_ep* endpoint) {
#if FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 18
  const bool permitted = false;
  return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &permitted,
                   sizeof permitted) == 0;
#else
  return false;
#endif
}

}  // namespace

Fabric::Fabric(const isomem_transport_args& args, size_t cq_entries)
    : info_(choose_provider(args)) {
  info_->tx_attr->op_flags = 0;  // Only PUTs ask for FI_DELIVERY_COMPLETE.
  open_into(fabric_, "fi_fabric", ISOMEM_FI(fi_fabric), info_->fabric_attr);
  open_into(domain_, "fi_domain", fi_domain, fabric_.get(), info_.get());
  fi_av_attr table{.type = FI_AV_TABLE, .count = size_t(args.job->world->count)};
  open_into(av_, "fi_av_open", fi_av_open, domain_.get(), &table);
  open_cq(cq_entries);
  open_into(endpoint_, "fi_endpoint", fi_endpoint, domain_.get(), info_.get());
  if ((info_->caps & FI_HMEM) != 0 && forbid_cuda_calls(endpoint())) {
    gpu_ = cuda_ordinal(args.gpu_pci_address);
  }
  check(fi_ep_bind(endpoint(), &av_->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(endpoint(), &cq_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(endpoint()), "fi_enable");
}

void Fabric::open_cq(size_t entries) {
  fi_cq_attr wanted{.size = entries, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  fid_cq* cq = nullptr;
  if (fi_cq_open(domain_.get(), &wanted, &cq, nullptr) == 0) {
    cq_.reset(cq);
    if (fi_control(&cq->fid, FI_GETWAIT, &wait_descriptor_) != 0) wait_descriptor_ = -1;
    return;
  }
  wanted.wait_obj = FI_WAIT_NONE;
  open_into(cq_, "fi_cq_open", fi_cq_open, domain_.get(), &wanted);
}

Address Fabric::address() const {
  Address address{};
  size_t bytes = sizeof address;
  check(fi_getname(&endpoint_->fid, &address, &bytes), "fi_getname");
  return address;
}

MemoryRegion Fabric::register_memory(const isomem_memory_range& range, uint64_t access) {
  const iovec extent{range.address, range.bytes};
  fi_mr_attr wanted{};
  wanted.mr_iov = &extent;
  wanted.iov_count = 1;
  wanted.access = access;
  wanted.requested_key = next_key_++;  // Ignored with FI_MR_PROV_KEY.
  if (range.memory == ISOMEM_MEMORY_DEVICE) {
    wanted.iface = FI_HMEM_CUDA;
    wanted.device.cuda = gpu_.value_or(0);
  }
  fid_mr* region = nullptr;
  check(fi_mr_regattr(domain_.get(), &wanted, 0, &region), "fi_mr_regattr");
  MemoryRegion memory{Owned<fid_mr>(region)};
  if (binds_memory_to_endpoint()) {
    check(fi_mr_bind(region, &endpoint_->fid, 0), "fi_mr_bind");
    check(fi_mr_enable(region), "fi_mr_enable");
  }
  memory.descriptor = fi_mr_desc(region);
  memory.key = fi_mr_key(region);  // Valid only once the region is enabled.
  memory.origin = has_mode(FI_MR_VIRT_ADDR) ? 0 : reinterpret_cast<uint64_t>(range.address);
  return memory;
}

fi_addr_t Fabric::insert(const void* address) {
  fi_addr_t inserted = FI_ADDR_NOTAVAIL;
  const int count = fi_av_insert(av_.get(), address, 1, &inserted, 0, nullptr);
  return count == 1 ? inserted : FI_ADDR_NOTAVAIL;
}

bool Fabric::may_sleep() const {
  fid* waited = &cq_->fid;
  return wait_descriptor_ >= 0 && fi_trywait(fabric_.get(), &waited, 1) == FI_SUCCESS;
}

}  // namespace isomem::libfabric
