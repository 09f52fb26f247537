// Makes mlx5 queues in memory that kernels can reach. The port is chosen as ibrc chooses it.
#include <infiniband/mlx5dv.h>

#include <cstring>
#include <map>

#include <isomem/plugin/transport/table.hpp>
#include "queue.hpp"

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

    ibv_parent_domain_init_attr allocator{
        .pd = port.pd(),
        .comp_mask =
            IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
        .alloc =
            [](ibv_pd*, void* self, size_t bytes, size_t alignment, uint64_t) {
              const isomem_nic_args& lender = static_cast<isomem_nic*>(self)->args;
              return lender.allocate(lender.context, bytes, alignment);
            },
        .free = [](ibv_pd*, void*, void*, uint64_t) {},
        .pd_context = this};
    domain.reset(
        verbs::checked(ibv_alloc_parent_domain(context, &allocator), "ibv_alloc_parent_domain"));
  }

  [[noreturn]] void refuse(const char* why) const {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, port.name() + " " + why);
  }

  isomem_nic_args args;
  verbs::Port port;
  plugin::Handle<ibv_pd, ibv_dealloc_pd> domain;
  std::map<uint32_t, verbs::MemoryRegion> regions;  // By local key.
  std::map<uint32_t, ibgda::Queue> queues;          // By number.
};

namespace {

isomem_status open_nic(const isomem_nic_args* args, isomem_nic** out, isomem_nic_facts* facts,
                       isomem_error* error) {
  return support::to_status(error, [&] {
    auto nic = std::make_unique<isomem_nic>(*args);
    facts->max_transfer_bytes = nic->port.max_transfer_bytes();
    std::snprintf(facts->device, sizeof facts->device, "%s", nic->port.name().c_str());
    const verbs::PortAddress route = nic->port.address();
    static_assert(sizeof route <= sizeof facts->address);
    std::memcpy(&facts->address, &route, sizeof route);
    *out = nic.release();
  });
}

isomem_status make_queue(isomem_nic* nic, uint32_t entries, isomem_nic_queue* parts,
                         isomem_error* error) {
  return support::to_status(error, [&] {
    ibgda::Queue queue(nic->port, *nic->domain, entries);
    *parts = queue.parts();
    nic->queues.emplace(parts->number, std::move(queue));
  });
}

isomem_status connect_queue(isomem_nic* nic, uint32_t number, const isomem_nic_address* peer,
                            uint64_t token, isomem_error* error) {
  return support::to_status(error, [&] {
    verbs::PortAddress route{};
    std::memcpy(&route, peer, sizeof route);
    nic->queues.at(number).connect(route, token, plugin::link_timeout(*nic->args.job->services));
  });
}

isomem_status register_range(isomem_nic* nic, const isomem_memory_range* range,
                             isomem_nic_keys* keys, isomem_error* error) {
  return support::to_status(error, [&] {
    verbs::MemoryRegion region = nic->port.register_memory(*range);
    *keys = {region->lkey, region->rkey};
    nic->regions.emplace(keys->local, std::move(region));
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
      .make_queue = make_queue,
      .connect = connect_queue,
      .register_memory = register_range,
      .unregister_memory = [](isomem_nic* nic, uint32_t key) { nic->regions.erase(key); },
      .destroy_queue = [](isomem_nic* nic, uint32_t number) { nic->queues.erase(number); }};
  return &kTable;
}
