// Opens a port, chooses its GID, connects QPs and registers memory.
#include <isomem/plugin/verbs/port.hpp>
#include <isomem/support/fail.hpp>

#include <fcntl.h>
#include <netinet/in.h>

#include <bit>
#include <span>

#include <isomem/plugin/transport/table.hpp>
#include <isomem/plugin/verbs/port_choice.hpp>
#include <isomem/support/descriptor.hpp>
#include <isomem/support/handshake.hpp>

namespace isomem::verbs {
namespace {

constexpr int kCqEntries = 16383;
constexpr uint8_t kInfiniteRnrRetry = 7;
constexpr uint8_t kRnrTimer640Microseconds = 12;

// The QP's local ACK timeout is 4.096 us << exponent, and a NIC may take four times as long to
// detect it. This returns the largest exponent for which all retries end within `link_timeout`.
uint8_t timeout_exponent(int link_timeout, int retries) {
  const uint64_t units = link_timeout * uint64_t{1'000'000'000} / (4096 * 4 * (retries + 1));
  return std::bit_width(units) - 1;
}

using Context = plugin::Handle<ibv_context, ibv_close_device>;

// EFA and iWARP devices are left out: they have verbs too, but no RC QPs that ibv_modify_qp can
// connect.
std::vector<PortName> active_ports(std::span<ibv_device*> devices) {
  std::vector<PortName> active;
  std::string unusable;
  for (ibv_device* device : devices) {
    const auto reject = [&](const std::string& why) {
      unusable += fmt::format("; {}{}", device->name, why);
    };
    const Context context(device->transport_type == IBV_TRANSPORT_IB ? ibv_open_device(device)
                                                                     : nullptr);
    ibv_device_attr attributes{};
    if (!context || ibv_query_device(context.get(), &attributes) != 0) {
      reject(device->transport_type == IBV_TRANSPORT_IB ? " does not open"
                                                        : " is not InfiniBand or RoCE");
      continue;
    }
    for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
      ibv_port_attr port{};
      if (ibv_query_port(context.get(), number, &port) != 0 || port.state != IBV_PORT_ACTIVE) {
        reject(fmt::format(":{} is not active", number));
        continue;
      }
      active.push_back({device->name, number,
                        plugin::PciLocation::at(std::string(device->ibdev_path) + "/device")});
    }
  }
  if (!active.empty()) return active;
  support::fail(ISOMEM_ERROR_NOT_SUPPORTED, "no InfiniBand or RoCE port is active{}", unusable);
}

// Higher is better. RoCE v2 comes first since it is routable, and then IPv4, which most sites use.
int gid_preference(const ibv_gid_entry& entry) {
  const auto* address = reinterpret_cast<const in6_addr*>(entry.gid.raw);
  const int reach = IN6_IS_ADDR_V4MAPPED(address) ? 2 : IN6_IS_ADDR_LINKLOCAL(address) ? 0 : 1;
  return (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 3 : 0) + reach;
}

}  // namespace

void check(int error, const char* call) {
  if (error == 0) return;
  support::fail(ISOMEM_ERROR_NETWORK, "{}: {}{}", call, std::strerror(error),
                error == ENOMEM ? " (is `ulimit -l` high enough?)" : "");
}

void move_qp(ibv_qp& qp, ibv_qp_state state, ibv_qp_attr attributes, int fields) {
  attributes.qp_state = state;
  check(ibv_modify_qp(&qp, &attributes, IBV_QP_STATE | fields), "ibv_modify_qp");
}

uint32_t random_psn() { return support::random_value<uint32_t>() & 0xffffff; }

Port::Port(const isomem_transport_args& args) {
  const isomem_services& services = *args.job->services;
  const auto setting = [&](const char* name) { return support::text_setting(services, name); };
  service_level_ = support::number_setting(services, "NVSHMEM_IB_SL");
  traffic_class_ = support::number_setting(services, "NVSHMEM_IB_TRAFFIC_CLASS");
  pkey_index_ = support::number_setting(services, "NVSHMEM_IB_PKEY_INDEX");
  retry_count_ = support::number_setting(services, "NVSHMEM_IB_RETRY_CNT");
  force_grh_ = support::flag_setting(services, "NVSHMEM_IB_FORCE_GRH");
  timeout_exponent_ = support::parse_number<uint8_t>(setting("NVSHMEM_IB_TIMEOUT"))
                          .value_or(timeout_exponent(plugin::link_timeout(services), retry_count_));

  int count = 0;
  const plugin::Handle<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  const std::span devices(list.get(), list ? count : 0);
  const PortName chosen = choose_port(
      active_ports(devices), {setting("NVSHMEM_HCA_LIST"), setting("NVSHMEM_HCA_PE_MAPPING"),
                              support::flag_setting(services, "NVSHMEM_ENABLE_NIC_PE_MAPPING"),
                              plugin::PciLocation::of(args.gpu_pci_address), args.node_rank});
  name_ = chosen.text();
  number_ = chosen.number;
  ibv_device* device =
      *std::ranges::find_if(devices, [&](ibv_device* one) { return one->name == chosen.device; });

  context_.reset(checked(ibv_open_device(device), "ibv_open_device"));
  check(ibv_query_device(context_.get(), &device_), "ibv_query_device");
  check(ibv_query_port(context_.get(), number_, &port_), "ibv_query_port");
  if (pkey_index_ != 0 && pkey_index_ >= port_.pkey_tbl_len) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "{} has no partition key for NVSHMEM_IB_PKEY_INDEX={}", name_, pkey_index_);
  }
  choose_gid(support::parse_number<int>(setting("NVSHMEM_IB_GID_INDEX")));
  pd_.reset(checked(ibv_alloc_pd(context_.get()), "ibv_alloc_pd"));
  comp_channel_.reset(checked(ibv_create_comp_channel(context_.get()), "ibv_create_comp_channel"));
  support::checked(fcntl(comp_channel_->fd, F_SETFL, O_NONBLOCK), "fcntl");
  cq_.reset(checked(ibv_create_cq(context_.get(), std::min(kCqEntries, device_.max_cqe), nullptr,
                                  comp_channel_.get(), 0),
                    "ibv_create_cq"));
}

void Port::choose_gid(std::optional<int> wanted) {
  int best = -1;
  for (int index = 0; index < std::min(port_.gid_tbl_len, 256); ++index) {
    ibv_gid_entry entry{};
    if (wanted >= 0 && index != *wanted) continue;
    if (ibv_query_gid_ex(context_.get(), number_, index, &entry, 0) != 0) continue;
    if (gid_preference(entry) > best) gid_ = entry;
    best = std::max(best, gid_preference(entry));
  }
  if (best < 0) {
    support::fail(ISOMEM_ERROR_INVALID_VALUE, "{} has no GID for NVSHMEM_IB_GID_INDEX={}", name_,
                  wanted.value_or(-1));
  }
  name_ += fmt::format(" GID {}", gid_.gid_index);
}

PortAddress Port::address() const {
  return {gid_.gid, port_.lid, uint8_t(port_.active_mtu),
          uint8_t(std::min({device_.max_qp_rd_atom, device_.max_qp_init_rd_atom, 16}))};
}

ibv_ah_attr Port::ah_attr_for(const PortAddress& peer) const {
  const bool needs_grh = force_grh_ || port_.link_layer == IBV_LINK_LAYER_ETHERNET ||
                         (port_.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
                         peer.gid.global.subnet_prefix != gid_.gid.global.subnet_prefix;
  return {.grh = {.dgid = peer.gid,
                  .sgid_index = uint8_t(gid_.gid_index),
                  .hop_limit = 255,
                  .traffic_class = traffic_class_},
          .dlid = peer.lid,
          .sl = service_level_,
          .is_global = needs_grh,
          .port_num = number_};
}

void Port::connect_qp(ibv_qp& qp, uint32_t psn, const RemoteQp& peer) const {
  const PortAddress own = address();
  const uint8_t reads = std::min(own.max_rd_atomic, peer.address.max_rd_atomic);
  const bool atomics = device_.atomic_cap != IBV_ATOMIC_NONE;
  const ibv_qp_attr wanted{
      .path_mtu = ibv_mtu(std::min(own.mtu, peer.address.mtu)),
      .rq_psn = peer.psn,
      .sq_psn = psn,
      .dest_qp_num = peer.qpn,
      .qp_access_flags = unsigned(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE) |
                         (atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
      .ah_attr = ah_attr_for(peer.address),
      .pkey_index = pkey_index_,
      .max_rd_atomic = reads,
      .max_dest_rd_atomic = reads,
      .min_rnr_timer = kRnrTimer640Microseconds,
      .port_num = number_,
      .timeout = timeout_exponent_,
      .retry_cnt = retry_count_,
      .rnr_retry = kInfiniteRnrRetry};
  move_qp(qp, IBV_QPS_INIT, wanted, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_qp(qp, IBV_QPS_RTR, wanted,
          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_qp(qp, IBV_QPS_RTS, wanted,
          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
              IBV_QP_RNR_RETRY);
}

// IBV_ACCESS_RELAXED_ORDERING is not set, so RDMA writes reach memory in the order in which they
// arrive.
MemoryRegion Port::register_memory(const isomem_memory_range& range) const {
  unsigned access = IBV_ACCESS_LOCAL_WRITE;
  if (range.remote_access != 0) {
    access |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    if (device_.atomic_cap != IBV_ATOMIC_NONE) access |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  const auto iova = reinterpret_cast<uint64_t>(range.address);
  ibv_mr* mr = range.dmabuf < 0
                   ? nullptr
                   : ibv_reg_dmabuf_mr(pd(), 0, range.bytes, iova, range.dmabuf, int(access));
  if (mr == nullptr) mr = ibv_reg_mr_iova2(pd(), range.address, range.bytes, iova, access);
  return MemoryRegion(checked(mr, range.memory == ISOMEM_MEMORY_HOST
                                      ? "ibv_reg_mr"
                                      : "ibv_reg_mr of GPU memory, which needs dma-buf or "
                                        "the nvidia-peermem module"));
}

}  // namespace isomem::verbs
