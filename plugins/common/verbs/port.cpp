#include <isomem/plugin/verbs/port.hpp>

#include <fcntl.h>

#include <bit>

#include <isomem/plugin/transport/poller.hpp>
#include <isomem/plugin/verbs/port_choice.hpp>

namespace isomem::ibrc {
namespace {

constexpr int kCompletionEntries = 16383;
constexpr const char* kRetries = "6";  // Soft-RoCE takes 7 to mean for ever.
constexpr uint8_t kWaitForReceivesForEver = 7;
constexpr uint8_t kRetryAfter640Microseconds = 12;

// A try lasts 4.096 us << exponent, and a NIC may take four times that to notice.
uint8_t timeout_exponent(int link_timeout, int retries) {
  const uint64_t units = link_timeout * uint64_t{1'000'000'000} / (4096 * 4 * (retries + 1));
  return std::bit_width(units) - 1;
}

using Context = plugin::Handle<ibv_context, ibv_close_device>;

// EFA and iWARP devices speak verbs too, but cannot connect queue pairs by hand.
std::vector<PortName> active_ports(std::span<ibv_device*> devices) {
  std::vector<PortName> active;
  std::string unusable;
  for (ibv_device* device : devices) {
    const auto reject = [&](const std::string& why) {
      unusable.append("; ").append(device->name).append(why);
    };
    const Context context(device->transport_type == IBV_TRANSPORT_IB ? ibv_open_device(device)
                                                                     : nullptr);
    ibv_device_attr about{};
    if (!context || ibv_query_device(context.get(), &about) != 0) {
      reject(device->transport_type == IBV_TRANSPORT_IB ? " does not open"
                                                        : " is not InfiniBand or RoCE");
      continue;
    }
    for (int number = 1; number <= about.phys_port_cnt; ++number) {
      ibv_port_attr port{};
      if (ibv_query_port(context.get(), number, &port) != 0 || port.state != IBV_PORT_ACTIVE) {
        reject(std::string(":").append(std::to_string(number)).append(" is not active"));
        continue;
      }
      active.push_back({device->name, number,
                        plugin::PciPlace::at(std::string(device->ibdev_path) + "/device")});
    }
  }
  if (!active.empty()) return active;
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                       "no InfiniBand or RoCE port is active" + unusable);
}

// RoCE v2 crosses routers, and IPv4 is what most sites configure.
int merit(const ibv_gid_entry& entry) {
  const auto* address = reinterpret_cast<const in6_addr*>(entry.gid.raw);
  const int reach = IN6_IS_ADDR_V4MAPPED(address) ? 2 : IN6_IS_ADDR_LINKLOCAL(address) ? 0 : 1;
  return (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 3 : 0) + reach;
}

}  // namespace

void check(int error, const char* call) {
  if (error == 0) return;
  throw support::Error(ISOMEM_ERROR_NETWORK,
                       std::string(call) + ": " + std::strerror(error) +
                           (error == ENOMEM ? " (is `ulimit -l` high enough?)" : ""));
}

Port::Port(const isomem_transport_args& args) {
  const auto setting = [&](const char* name, const char* if_unset = "") {
    return support::text_setting(*args.job->services, name, if_unset);
  };
  service_level_ = std::stoi(setting("NVSHMEM_IB_SL", "0"));
  traffic_class_ = std::stoi(setting("NVSHMEM_IB_TRAFFIC_CLASS", "0"));
  partition_ = std::stoi(setting("NVSHMEM_IB_PKEY_INDEX", "0"));
  retries_ = std::stoi(setting("NVSHMEM_IB_RETRY_CNT", kRetries));
  always_global_ = setting("NVSHMEM_IB_FORCE_GRH") == "1";
  if (const std::string exponent = setting("NVSHMEM_IB_TIMEOUT"); !exponent.empty()) {
    timeout_exponent_ = std::stoi(exponent);
  }

  int count = 0;
  const plugin::Handle<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  const std::span devices(list.get(), list ? count : 0);
  const PortName chosen = choose_port(
      active_ports(devices), {setting("NVSHMEM_HCA_LIST"), setting("NVSHMEM_HCA_PE_MAPPING"),
                              setting("NVSHMEM_ENABLE_NIC_PE_MAPPING") == "1",
                              plugin::PciPlace::of(args.gpu_pci_address), args.node_rank});
  name_ = chosen.text();
  number_ = chosen.number;
  ibv_device* device =
      *std::ranges::find_if(devices, [&](ibv_device* one) { return one->name == chosen.device; });

  context_.reset(checked(ibv_open_device(device), "ibv_open_device"));
  check(ibv_query_device(context_.get(), &device_), "ibv_query_device");
  check(ibv_query_port(context_.get(), number_, &port_), "ibv_query_port");
  if (partition_ != 0 && partition_ >= port_.pkey_tbl_len) {
    throw support::Error(
        ISOMEM_ERROR_INVALID_VALUE,
        name_ + " has no partition key for NVSHMEM_IB_PKEY_INDEX=" + std::to_string(partition_));
  }
  choose_gid(std::stoi(setting("NVSHMEM_IB_GID_INDEX", "-1")));
  domain_.reset(checked(ibv_alloc_pd(context_.get()), "ibv_alloc_pd"));
  events_.reset(checked(ibv_create_comp_channel(context_.get()), "ibv_create_comp_channel"));
  plugin::must(fcntl(events_->fd, F_SETFL, O_NONBLOCK), "fcntl");
  completions_.reset(
      checked(ibv_create_cq(context_.get(), std::min(kCompletionEntries, device_.max_cqe), nullptr,
                            events_.get(), 0),
              "ibv_create_cq"));
}

void Port::choose_gid(int wanted) {
  int best = -1;
  for (int index = 0; index < std::min(port_.gid_tbl_len, 256); ++index) {
    ibv_gid_entry entry{};
    if (wanted >= 0 && index != wanted) continue;
    if (ibv_query_gid_ex(context_.get(), number_, index, &entry, 0) != 0) continue;
    if (merit(entry) > best) gid_ = entry;
    best = std::max(best, merit(entry));
  }
  if (best < 0) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         name_ + " has no GID for NVSHMEM_IB_GID_INDEX=" + std::to_string(wanted));
  }
  name_ += " GID " + std::to_string(gid_.gid_index);
}

Route Port::route() const {
  return {gid_.gid, port_.lid, uint8_t(port_.active_mtu),
          uint8_t(std::min({device_.max_qp_rd_atom, device_.max_qp_init_rd_atom, 16}))};
}

ibv_ah_attr Port::path_to(const Route& peer) const {
  const bool needs_header = always_global_ || port_.link_layer == IBV_LINK_LAYER_ETHERNET ||
                            (port_.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
                            peer.gid.global.subnet_prefix != gid_.gid.global.subnet_prefix;
  return {.grh = {.dgid = peer.gid,
                  .sgid_index = uint8_t(gid_.gid_index),
                  .hop_limit = 255,
                  .traffic_class = traffic_class_},
          .dlid = peer.lid,
          .sl = service_level_,
          .is_global = needs_header,
          .port_num = number_};
}

void Port::tie(ibv_qp& queue, uint32_t first_packet, const FarEnd& peer, int link_timeout) const {
  const Route own = route();
  const uint8_t reads = std::min(own.reads_at_once, peer.route.reads_at_once);
  const bool atomics = device_.atomic_cap != IBV_ATOMIC_NONE;
  ibv_qp_attr wanted{
      .path_mtu = ibv_mtu(std::min(own.mtu, peer.route.mtu)),
      .rq_psn = peer.first_packet,
      .sq_psn = first_packet,
      .dest_qp_num = peer.queue_pair,
      .qp_access_flags = unsigned(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE) |
                         (atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
      .ah_attr = path_to(peer.route),
      .pkey_index = partition_,
      .max_rd_atomic = reads,
      .max_dest_rd_atomic = reads,
      .min_rnr_timer = kRetryAfter640Microseconds,
      .port_num = number_,
      .timeout = timeout_exponent_.value_or(timeout_exponent(link_timeout, retries_)),
      .retry_cnt = retries_,
      .rnr_retry = kWaitForReceivesForEver};
  const auto move_to = [&](ibv_qp_state state, int fields) {
    wanted.qp_state = state;
    check(ibv_modify_qp(&queue, &wanted, IBV_QP_STATE | fields), "ibv_modify_qp");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                           IBV_QP_RNR_RETRY);
}

// Without IBV_ACCESS_RELAXED_ORDERING, so that the NIC's writes land in the order they came.
MemoryRegion Port::register_memory(const isomem_memory_range& range) const {
  unsigned access = IBV_ACCESS_LOCAL_WRITE;
  if (range.remote_access != 0) {
    access |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    if (device_.atomic_cap != IBV_ATOMIC_NONE) access |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  const auto address = reinterpret_cast<uint64_t>(range.address);
  ibv_mr* region = range.dmabuf < 0 ? nullptr
                                    : ibv_reg_dmabuf_mr(domain(), 0, range.bytes, address,
                                                        range.dmabuf, int(access));
  if (region == nullptr)
    region = ibv_reg_mr_iova2(domain(), range.address, range.bytes, address, access);
  return MemoryRegion(checked(region, range.memory == ISOMEM_MEMORY_HOST
                                          ? "ibv_reg_mr"
                                          : "ibv_reg_mr of GPU memory, which needs dma-buf or "
                                            "the nvidia-peermem module"));
}

}  // namespace isomem::ibrc
