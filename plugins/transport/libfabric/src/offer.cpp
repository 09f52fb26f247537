#include <isomem/plugin/transport/network_library.hpp>
#include <isomem/plugin/transport/pci.hpp>
#include <isomem/plugin/transport/table.hpp>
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

// Null if the provider has nothing that fits.
Info offers_of(const std::string& provider, uint64_t extra_capabilities) {
  const Info hints(library().dupinfo(nullptr));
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
  // Newer versions also offer the fabric efa-direct, whose messages are smaller than our slots.
  if (provider == "efa" && FI_MAJOR_VERSION >= 2) hints->fabric_attr->name = strdup("efa");
  fi_info* offers = nullptr;
  const uint32_t version =
      std::min<uint32_t>(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 18));
  return Info(library().getinfo(version, nullptr, nullptr, 0, hints.get(), &offers) == 0 ? offers
                                                                                         : nullptr);
}

// The interface that tcp would take, or another allowed one if FI_TCP_IFACE has ruled that out.
const fi_info* on_interface(const fi_info* offers, const isomem_services& services) {
  const support::IpInterface best = support::chosen_interface(services);
  const std::string filter = support::text_setting(services, "NVSHMEM_SOCKET_IFNAME");
  const fi_info* allowed = nullptr;
  for (const fi_info* offer = offers; offer != nullptr; offer = offer->next) {
    const auto* source = static_cast<const sockaddr_in6*>(offer->src_addr);
    if (source == nullptr || source->sin6_family != best.address.ss_family) continue;
    if (source->sin6_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&source->sin6_addr)) continue;
    const std::string name = offer->domain_attr->name;
    if (name == best.name) return offer;
    if (allowed == nullptr && support::interface_matches(name, filter)) allowed = offer;
  }
  return allowed;
}

plugin::PciPlace place_of(const fi_info& offer) {
  const fi_bus_attr* bus = offer.nic != nullptr ? offer.nic->bus_attr : nullptr;
  if (bus == nullptr || bus->bus_type != FI_BUS_PCI) return {};
  char address[32];
  std::snprintf(address, sizeof address, "%04x:%02x:%02x.%x", bus->attr.pci.domain_id,
                bus->attr.pci.bus_id, bus->attr.pci.device_id, bus->attr.pci.function_id);
  return plugin::PciPlace::of(address);
}

// The first offer is the provider's best. Others like it differ only in the NIC.
const fi_info* on_nearest_nic(const fi_info* offers, const isomem_transport_args& args) {
  std::vector<const fi_info*> alike;
  std::vector<plugin::PciPlace> places;
  for (const fi_info* offer = offers; offer != nullptr; offer = offer->next) {
    const bool seen = std::ranges::any_of(alike, [offer](const fi_info* earlier) {
      return std::strcmp(earlier->domain_attr->name, offer->domain_attr->name) == 0;
    });
    if (seen || offer->addr_format != offers->addr_format ||
        offer->ep_attr->protocol != offers->ep_attr->protocol ||
        std::strcmp(offer->fabric_attr->prov_name, offers->fabric_attr->prov_name) != 0) {
      continue;
    }
    alike.push_back(offer);
    places.push_back(place_of(*offer));
  }
  return alike[plugin::nearest(places, plugin::PciPlace::of(args.gpu_pci_address), args.node_rank)];
}

Info offer_of(const std::string& provider, const isomem_transport_args& args) {
  const bool on_sockets = runs_on_sockets(provider);
  Info offers =
      args.gpu_pci_address != nullptr && !on_sockets ? offers_of(provider, FI_HMEM) : nullptr;
  if (!offers) offers = offers_of(provider, 0);
  if (!offers) return nullptr;
  const fi_info* chosen = on_sockets ? on_interface(offers.get(), *args.job->services)
                                     : on_nearest_nic(offers.get(), args);
  return Info(chosen != nullptr ? library().dupinfo(chosen) : nullptr);
}

}  // namespace

Info choose_offer(const isomem_transport_args& args) {
  const isomem_services& services = *args.job->services;
  const std::string wanted = support::text_setting(services, "NVSHMEM_LIBFABRIC_PROVIDER");
  std::string tried;
  for (const std::string& provider :
       wanted.empty() ? Names{"cxi", "efa", "psm2", "verbs", "tcp"} : Names{wanted}) {
    if (!plugin::is_transport_named(services) && (runs_on_sockets(provider) || !has_fast_nic())) {
      throw support::Error(
          ISOMEM_ERROR_NOT_SUPPORTED,
          "libfabric has only TCP here; NVSHMEM_REMOTE_TRANSPORT=libfabric uses it anyway");
    }
    if (Info offer = offer_of(provider, args)) return offer;
    tried += (tried.empty() ? "" : ", ") + provider;
  }
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                       "fi_getinfo finds no reliable endpoint with RMA from: " + tried +
                           " (NVSHMEM_LIBFABRIC_PROVIDER chooses; FI_LOG_LEVEL=info says why)");
}

}  // namespace isomem::libfabric
