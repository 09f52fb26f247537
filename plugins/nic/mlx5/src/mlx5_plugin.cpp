// The NIC plugin for IBGDA. It creates mlx5 QPs in memory that kernels can address, on the port
// that the ibrc transport would choose.
#include <infiniband/mlx5dv.h>

#include <cstring>
#include <isomem/support/fail.hpp>
#include <map>

#include "qp.hpp"

using namespace isomem;

struct isomem_nic {
  explicit isomem_nic(const isomem_nic_args& given)
      : args(given),
        port({.job = args.job,
              .gpu_pci_address = args.gpu_pci_address,
              .node_rank = args.node_rank}) {
    ibv_context* context = port.pd()->context;
    if (!mlx5dv_is_supported(context->device)) refuse("is not an mlx5 device");
    // The driver offers atomics only if it has set the NIC to do them in the host's byte order.
    if (port.device().atomic_cap == IBV_ATOMIC_NONE) refuse("has no atomics");

    // A parent domain makes libmlx5 take the memory of SQs, CQs and doorbell records from us.
    ibv_parent_domain_init_attr allocator{
        .pd = port.pd(),
        .comp_mask =
            IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
        .alloc =
            [](ibv_pd*, void* self, size_t bytes, size_t alignment, uint64_t) {
              const isomem_nic_args& own = static_cast<isomem_nic*>(self)->args;
              return own.allocate(own.context, bytes, alignment);
            },
        .free = [](ibv_pd*, void*, void*, uint64_t) {},
        .pd_context = this};
    parent_domain.reset(
        verbs::checked(ibv_alloc_parent_domain(context, &allocator), "ibv_alloc_parent_domain"));
  }

  [[noreturn]] void refuse(const char* why) const {
    support::fail(ISOMEM_ERROR_NOT_SUPPORTED, "{} {}", port.name(), why);
  }

  isomem_nic_args args;
  verbs::Port port;
  plugin::Handle<ibv_pd, ibv_dealloc_pd> parent_domain;
  std::map<uint32_t, verbs::MemoryRegion> regions;  // By lkey.
  std::map<uint32_t, mlx5::Qp> qps;                 // By QPN.
};

namespace {

isomem_status open_nic(const isomem_nic_args* args, isomem_nic** out, isomem_nic_facts* facts,
                       isomem_error* error) {
  return support::to_status(error, [&] {
    auto nic = std::make_unique<isomem_nic>(*args);
    facts->max_transfer_bytes = nic->port.max_transfer_bytes();
    facts->device[nic->port.name().copy(facts->device, sizeof facts->device - 1)] = '\0';
    const verbs::PortAddress address = nic->port.address();
    static_assert(sizeof address <= sizeof facts->address);
    std::memcpy(&facts->address, &address, sizeof address);
    *out = nic.release();
  });
}

isomem_status create_qp(isomem_nic* nic, uint32_t entries, isomem_nic_qp* info,
                        isomem_error* error) {
  return support::to_status(error, [&] {
    mlx5::Qp qp(nic->port, *nic->parent_domain, entries);
    *info = qp.info();
    nic->qps.emplace(info->qpn, std::move(qp));
  });
}

isomem_status connect_qp(isomem_nic* nic, uint32_t qpn, const isomem_nic_address* peer,
                         uint64_t token, isomem_error* error) {
  return support::to_status(error, [&] {
    verbs::PortAddress address{};
    std::memcpy(&address, peer, sizeof address);
    nic->qps.at(qpn).connect(address, token);
  });
}

isomem_status register_range(isomem_nic* nic, const isomem_memory_range* range,
                             isomem_nic_keys* keys, isomem_error* error) {
  return support::to_status(error, [&] {
    verbs::MemoryRegion region = nic->port.register_memory(*range);
    *keys = {region->lkey, region->rkey};
    nic->regions.emplace(keys->lkey, std::move(region));
  });
}

}  // namespace

const isomem_nic_plugin* isomem_nic_entry() {
  static constexpr isomem_nic_plugin kTable{
      .size = sizeof kTable,
      .abi_version = ISOMEM_ABI_VERSION,
      .name = "ibgda",
      .version = ISOMEM_PROJECT_VERSION,
      .description =
          "Kernels drive an mlx5 NIC. Has run only against a software model of one, never on "
          "hardware",
      .open = open_nic,
      .close = [](isomem_nic* nic) { delete nic; },
      .create_qp = create_qp,
      .connect_qp = connect_qp,
      .destroy_qp = [](isomem_nic* nic, uint32_t qpn) { nic->qps.erase(qpn); },
      .register_memory = register_range,
      .unregister_memory = [](isomem_nic* nic, uint32_t lkey) { nic->regions.erase(lkey); }};
  return &kTable;
}
