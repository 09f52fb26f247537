// Chooses the libfabric provider, and among its fi_infos the interface or NIC.
#include <fmt/ranges.h>

#include <isomem/plugin/transport/pci.hpp>
#include <isomem/plugin/transport/table.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/ip_interfaces.hpp>
#include "fabric.hpp"

namespace isomem::libfabric {
namespace {

using Names = std::vector<std::string>;

bool runs_on_sockets(const std::string& provider) {
  return std::ranges::count(Names{"tcp", "net", "sockets", "udp"},
                            provider.substr(0, provider.find(';'))) != 0;
}

bool has_fast_nic() {
  std::error_code absent;
  return plugin::has_active_rdma_port() ||
         (!std::filesystem::is_empty("/sys/class/cxi", absent) && !absent);
}

// Returns the provider's list of fi_infos that fit, which is null if none does.
Info query_provider(const std::string& provider, uint64_t extra_capabilities) {
  const Info hints(ISOMEM_FI(fi_dupinfo)(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG | FI_RMA | FI_LOCAL_COMM | FI_REMOTE_COMM | extra_capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                FI_MR_ENDPOINT | FI_MR_HMEM;
  hints->fabric_attr->prov_name = strdup(provider.c_str());  // fi_freeinfo frees it.
  // Newer versions also list the fabric efa-direct, whose messages are too small for us.
  if (provider == "efa" && FI_MAJOR_VERSION >= 2) hints->fabric_attr->name = strdup("efa");
  fi_info* infos = nullptr;
  const uint32_t version =
      std::min<uint32_t>(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 18));
  return Info(ISOMEM_FI(fi_getinfo)(version, nullptr, nullptr, 0, hints.get(), &infos) == 0
                  ? infos
                  : nullptr);
}

// Prefers the interface that the tcp transport would use. If FI_TCP_IFACE has ruled that out, any
// other that NVSHMEM_SOCKET_IFNAME allows will do.
const fi_info* on_interface(const fi_info* infos, const isomem_services& services) {
  const support::IpInterface best = support::chosen_interface(services);
  const std::string filter = support::text_setting(services, "NVSHMEM_SOCKET_IFNAME");
  const fi_info* allowed = nullptr;
  for (const fi_info* info = infos; info != nullptr; info = info->next) {
    const auto* source = static_cast<const sockaddr_in6*>(info->src_addr);
    if (source == nullptr || source->sin6_family != best.address.ss_family) continue;
    if (source->sin6_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&source->sin6_addr)) continue;
    const std::string name = info->domain_attr->name;
    if (name == best.name) return info;
    if (allowed == nullptr && support::interface_matches(name, filter)) allowed = info;
  }
  return allowed;
}

plugin::PciLocation location_of(const fi_info* info) {
  const fi_bus_attr* bus = info->nic != nullptr ? info->nic->bus_attr : nullptr;
  if (bus == nullptr || bus->bus_type != FI_BUS_PCI) return {};
  const fi_pci_attr& pci = bus->attr.pci;
  return plugin::PciLocation::of(fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id,
                                             pci.device_id, pci.function_id)
                                     .c_str());
}

// The first fi_info is the provider's best. Among those that differ from it only in the NIC, this
// takes the nearest to the GPU.
const fi_info* on_nearest_nic(const fi_info* infos, const isomem_transport_args& args) {
  std::vector<const fi_info*> alike;
  for (const fi_info* info = infos; info != nullptr; info = info->next) {
    const bool seen = std::ranges::any_of(alike, [info](const fi_info* earlier) {
      return std::strcmp(earlier->domain_attr->name, info->domain_attr->name) == 0;
    });
    if (seen || info->addr_format != infos->addr_format ||
        info->ep_attr->protocol != infos->ep_attr->protocol ||
        std::strcmp(info->fabric_attr->prov_name, infos->fabric_attr->prov_name) != 0) {
      continue;
    }
    alike.push_back(info);
  }
  return plugin::nearest(alike, location_of, plugin::PciLocation::of(args.gpu_pci_address),
                         args.node_rank);
}

Info best_info_of(const std::string& provider, const isomem_transport_args& args) {
  const bool on_sockets = runs_on_sockets(provider);
  Info infos =
      args.gpu_pci_address != nullptr && !on_sockets ? query_provider(provider, FI_HMEM) : nullptr;
  if (!infos) infos = query_provider(provider, 0);
  if (!infos) return nullptr;
  const fi_info* chosen = on_sockets ? on_interface(infos.get(), *args.job->services)
                                     : on_nearest_nic(infos.get(), args);
  return Info(chosen != nullptr ? ISOMEM_FI(fi_dupinfo)(chosen) : nullptr);
}

}  // namespace

Info choose_provider(const isomem_transport_args& args) {
  const isomem_services& services = *args.job->services;
  const std::string wanted = support::text_setting(services, "NVSHMEM_LIBFABRIC_PROVIDER");
  const Names providers =
      wanted.empty() ? Names{"cxi", "efa", "psm2", "verbs", "tcp"} : Names{wanted};
  for (const std::string& provider : providers) {
    if (!plugin::is_transport_named(services) && (runs_on_sockets(provider) || !has_fast_nic())) {
      throw support::Error(
          ISOMEM_ERROR_NOT_SUPPORTED,
          "libfabric has only TCP here; NVSHMEM_REMOTE_TRANSPORT=libfabric uses it anyway");
    }
    plugin::load_network_library(kLibrary, services);
    if (Info info = best_info_of(provider, args)) return info;
  }
  support::fail(ISOMEM_ERROR_NOT_SUPPORTED,
                "fi_getinfo finds no reliable endpoint with RMA from: {} "
                "(NVSHMEM_LIBFABRIC_PROVIDER chooses; FI_LOG_LEVEL=info says why)",
                fmt::join(providers, ", "));
}

}  // namespace isomem::libfabric
