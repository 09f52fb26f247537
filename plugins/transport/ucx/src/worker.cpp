// Finds the network devices that UCX may use, and opens a UCP context and worker on them.
#include "worker.hpp"

#include <uct/api/uct.h>

#include <isomem/support/fail.hpp>
#include <map>

#include <isomem/plugin/transport/table.hpp>
#include <isomem/support/ip_interfaces.hpp>

namespace isomem::ucx {
namespace {

// For each network device, whether UCX can do more than TCP on it.
using Devices = std::map<std::string, bool>;

void add_devices(uct_component_h component, const char* domain_name, Devices& devices) {
  uct_md_config_t* config = nullptr;
  if (ISOMEM_UCX(uct_md_config_read)(component, nullptr, nullptr, &config) != UCS_OK) return;
  uct_md_h domain = nullptr;
  const ucs_status_t opened = ISOMEM_UCX(uct_md_open)(component, domain_name, config, &domain);
  ISOMEM_UCX(uct_config_release)(config);
  if (opened != UCS_OK) return;
  const plugin::Handle<uct_md, ISOMEM_UCX(uct_md_close)> owner(domain);
  uct_tl_resource_desc_t* resources = nullptr;
  unsigned count = 0;
  if (ISOMEM_UCX(uct_md_query_tl_resources)(domain, &resources, &count) != UCS_OK) return;
  for (const uct_tl_resource_desc_t& resource : std::span(resources, count)) {
    if (resource.dev_type != UCT_DEVICE_TYPE_NET) continue;
    devices[resource.dev_name] |= std::string_view(resource.tl_name) != "tcp";
  }
  ISOMEM_UCX(uct_release_tl_resource_list)(resources);
}

// UCP has no query for its devices, so this asks UCT, the layer below it.
Devices network_devices() {
  uct_component_h* components = nullptr;
  unsigned count = 0;
  check(ISOMEM_UCX(uct_query_components)(&components, &count), "uct_query_components");
  const plugin::Handle<uct_component_h, ISOMEM_UCX(uct_release_component_list)> owner(components);
  Devices devices;
  for (uct_component_h component : std::span(components, count)) {
    uct_component_attr_t attributes{.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    if (ISOMEM_UCX(uct_component_query)(component, &attributes) != UCS_OK) continue;
    std::vector<uct_md_resource_desc_t> domains(attributes.md_resource_count);
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attributes.md_resources = domains.data();
    if (domains.empty() || ISOMEM_UCX(uct_component_query)(component, &attributes) != UCS_OK)
      continue;
    for (const auto& domain : domains) add_devices(component, domain.md_name, devices);
  }
  return devices;
}

// `list` has UCX's syntax: "all", names, or ^ and the names to leave out.
bool is_listed(const std::string& device, const std::string& list) {
  if (list.empty() || list == "all") return true;
  const bool inverted = list.starts_with('^');
  return inverted != (std::ranges::count(support::split(list.substr(inverted), ','), device) != 0);
}

}  // namespace

Worker::Worker(const isomem_transport_args& args) {
  const isomem_services& services = *args.job->services;
  const std::string wanted = support::text_setting(services, "UCX_NET_DEVICES");
  const std::string interfaces = support::text_setting(services, "NVSHMEM_SOCKET_IFNAME");
  const bool is_named = plugin::is_transport_named(services);
  const bool only_tcp = support::text_setting(services, "UCX_TLS") == "tcp";
  const bool is_worth_loading = is_named || (!only_tcp && plugin::has_active_rdma_port());
  if (is_worth_loading) plugin::load_network_library(kLibrary, services);
  for (const auto& [name, is_rdma] : is_worth_loading ? network_devices() : Devices()) {
    if (!is_listed(name, wanted)) continue;
    if (!is_rdma && !support::interface_matches(name, interfaces)) continue;
    devices += (devices.empty() ? "" : ",") + name;
    has_rdma |= is_rdma && !only_tcp;
  }
  if (!has_rdma && !is_named) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "UCX has only TCP here; NVSHMEM_REMOTE_TRANSPORT=ucx uses it anyway");
  }
  if (devices.empty()) {
    support::fail(ISOMEM_ERROR_NETWORK,
                  "no device of UCX fits UCX_NET_DEVICES={} NVSHMEM_SOCKET_IFNAME={}", wanted,
                  interfaces);
  }

  ucp_config_t* config = nullptr;
  check(ISOMEM_UCX(ucp_config_read)(nullptr, nullptr, &config), "ucp_config_read");
  const plugin::Handle<ucp_config_t, ISOMEM_UCX(ucp_config_release)> config_owner(config);
  check(ISOMEM_UCX(ucp_config_modify)(config, "NET_DEVICES", devices.c_str()), "ucp_config_modify");
  const ucp_params_t params{
      .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
      .features = UCP_FEATURE_RMA | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
      .estimated_num_eps = size_t(args.job->world->count)};
  ucp_context_h made = nullptr;
  check(ISOMEM_UCX(ucp_init_version)(UCP_API_MAJOR, UCP_API_MINOR, &params, config, &made),
        "ucp_init");
  context.reset(made);

  const ucp_worker_params_t worker_params{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                          .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  check(ISOMEM_UCX(ucp_worker_create)(made, &worker_params, &worker), "ucp_worker_create");
  handle.reset(worker);
}

// The address names only network devices, since UCX's loopback would deliver messages inside
// submit, which transport.h forbids.
Address Worker::address() const {
  ucp_worker_attr_t attributes{
      .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
      .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
  check(ISOMEM_UCX(ucp_worker_query)(handle.get(), &attributes), "ucp_worker_query");
  Address address{};
  std::memcpy(&address, attributes.address, std::min(attributes.address_length, sizeof address));
  ISOMEM_UCX(ucp_worker_release_address)(handle.get(), attributes.address);
  if (attributes.address_length <= sizeof address) return address;
  support::fail(
      ISOMEM_ERROR_NOT_SUPPORTED,
      "UCX's address on {} takes {} bytes, which is too many; name fewer in UCX_NET_DEVICES",
      devices, attributes.address_length);
}

// Over TCP, UCX would copy GPU memory with CUDA calls. Those can queue behind a kernel that is
// waiting for the copy, and deadlock.
bool Worker::reaches_gpu_memory() const {
  ucp_context_attr_t attributes{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  return has_rdma && ISOMEM_UCX(ucp_context_query)(context.get(), &attributes) == UCS_OK &&
         (attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
}

}  // namespace isomem::ucx
