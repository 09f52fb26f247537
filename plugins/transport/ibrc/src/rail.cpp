// Connects a port's QPs on first use, and hands each CQE to its owner.
#include "rail.hpp"

#include <cstring>
#include <span>
#include <utility>

#include <isomem/plugin/transport/table.hpp>

namespace isomem::ibrc {
namespace {

// A send queue pins about 256 bytes for each WR. A PE that talks to very many peers has little in
// flight to each, so its later QPs are short.
constexpr size_t kQueuesOfFullDepth = 256;
constexpr uint32_t kDepthOfLaterQueues = 64;

// Nothing waits for a rail but the first, and a route that does not exist is slow to look up.
constexpr std::chrono::seconds kTimeoutOfLaterRails{3};

}  // namespace

Rail::Rail(RailContext& context, const PortName& name, size_t index)
    : context_(context),
      job_(*context.args.job),
      name_(name),
      index_(index),
      port_(*job_.services, name),
      connector_(*this,
                 index != 0 ? kTimeoutOfLaterRails
                            : Connector::timeout_for(
                                  std::chrono::seconds(plugin::link_timeout(*job_.services)),
                                  job_.world->count),
                 random_psn()) {
  if (index == 0) shared_.messages.emplace(port_);
  const size_t most = std::min<size_t>(port_.device().max_qp_wr, shared_.cqes / 4);
  depth_ = std::max<size_t>(
      std::min<size_t>(support::number_setting(*job_.services, "NVSHMEM_QP_DEPTH"), most),
      RcQueue::kWrsOfOneOperation);
  // A trial QP makes an unsuitable NIC fail while another transport can still be chosen.
  const RcQueue trial(0, port_, shared_, depth_, context_.outcomes);
}

RcQueue* Rail::ready_queue(int32_t pe, const isomem_operation& cause) {
  Peer& peer = peers_[pe];
  if (connector_.is_ready(pe)) return peer.queue.get();
  if (peer.cause_kind == 0) {
    peer.cause_kind = cause.kind;
    peer.cause_bytes = cause.bytes;
    connector_.request(pe);
  }
  return nullptr;
}

RcQueue& Rail::queue_to(int32_t pe) {
  std::unique_ptr<RcQueue>& queue = peers_[pe].queue;
  if (!queue) {
    const uint32_t depth =
        pe_by_qpn_.size() < kQueuesOfFullDepth ? depth_ : std::min(depth_, kDepthOfLaterQueues);
    queue = std::make_unique<RcQueue>(pe, port_, shared_, depth, context_.outcomes);
    pe_by_qpn_[queue->qpn()] = pe;
  }
  return *queue;
}

// A later rail is used only after the first, on which the peer has sent all its endpoints.
EndpointInfo Rail::endpoint_of(int32_t pe) const {
  if (index_ != 0) return context_.peers.at(pe)[index_];
  return context_.agreed.empty() ? plugin::address_of<EndpointInfo>(context_.args, pe)
                                 : context_.agreed.at(pe);
}

bool Rail::send(int32_t pe, MessageKind kind) {
  try {
    const RcQueue& queue = queue_to(pe);
    const ibv_mr& flush_target = shared_.flush_target();
    peers_[pe].route_error = datagrams_.send(
        endpoint_of(pe), {.kind = kind,
                          .qpn = queue.qpn(),
                          .psn = queue.psn(),
                          .flush_address = reinterpret_cast<uint64_t>(flush_target.addr),
                          .flush_rkey = flush_target.rkey,
                          .endpoints = context_.own});
    return true;
  } catch (const std::exception& failure) {
    fail_connection(pe, failure.what());
    return false;
  }
}

bool Rail::is_stopped(int32_t pe) { return index_ == 0 && plugin::is_stopped(job_, pe); }

void Rail::give_up(int32_t pe) {
  const int error = peers_[pe].route_error;
  fail_connection(
      pe, fmt::format(
              "no answer to the connection request{}{}",
              index_ != 0 ? ""
                          : fmt::format(" within NVSHMEM_LINK_TIMEOUT={} s",
                                        plugin::link_timeout(*job_.services)),
              error != 0 ? fmt::format(" (looking up its route: {})", std::strerror(error)) : ""));
}

void Rail::fail_connection(int32_t pe, const std::string& why) {
  if (index_ != 0) {
    return support::log(*job_.services, ISOMEM_LOG_INFO, "transport",
                        fmt::format("{} is not used for PE {}: {}", port_.name(), pe, why));
  }
  const Peer& peer = peers_[pe];
  const std::string what = peer.cause_kind != 0
                               ? plugin::describe(peer.cause_kind, peer.cause_bytes, pe)
                               : fmt::format("the connection to PE {}", pe);
  context_.outcomes.fail(pe, fmt::format("{} failed on {}: {}", what, port_.name(), why));
}

bool Rail::send_probe(const EndpointInfo& peer, uint32_t round) {
  return can_send() && datagrams_.send(peer, {.kind = MessageKind::kProbe, .round = round}) == 0;
}

// If the route to the peer cannot be looked up in time, its message counts as lost.
void Rail::on_message(const ConnectMessage& message) {
  if (message.kind == MessageKind::kProbe) {
    probes_.emplace(message.from, message.round);
    return;
  }
  try {
    context_.peers.try_emplace(message.from, message.endpoints);
    if (queue_to(message.from).connect(message.endpoints[index_].port_address, message)) {
      connector_.received(message.from, message.kind);
    } else {
      peers_[message.from].route_error = ETIMEDOUT;
    }
  } catch (const std::exception& failure) {
    fail_connection(message.from, failure.what());
  }
}

void Rail::handle(const ibv_wc& wc) {
  const auto id = std::bit_cast<WrId>(wc.wr_id);
  switch (id.owner) {
    case WrId::kSend: return peers_[id.pe].queue->completed(wc);
    case WrId::kReceive:
      // A failed receive is reported by the sender, whose send fails too.
      if (wc.status == IBV_WC_SUCCESS) {
        context_.args.receive(context_.args.context, pe_by_qpn_.at(wc.qp_num),
                              shared_.messages->received(id.number), wc.byte_len);
      }
      return shared_.messages->post_receive(id.number);
    case WrId::kDatagramSend: return datagrams_.send_completed();
    case WrId::kDatagramReceive:
      if (const auto message = datagrams_.received(wc)) on_message(*message);
  }
}

void Rail::poll() {
  if (polled_ != 0) return;
  const int count = ibv_poll_cq(port_.cq(), wcs_.size(), wcs_.data());
  if (count < 0) check(EIO, "ibv_poll_cq");
  polled_ = count;
}

bool Rail::progress() {
  poll();
  const std::span completions(wcs_.data(), std::exchange(polled_, 0));
  for (const ibv_wc& wc : completions) handle(wc);
  const bool has_sent =
      !connector_.is_idle() && connector_.advance(std::chrono::steady_clock::now());
  return has_sent || !completions.empty();
}

// A CQE that arrived before the CQ was armed raises no event, so the CQ is polled once more.
bool Rail::prepare_to_sleep() {
  if (!connector_.is_idle() && connector_.advance(std::chrono::steady_clock::now())) return false;
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(port_.comp_channel(), &cq, &context) == 0) ibv_ack_cq_events(cq, 1);
  check(ibv_req_notify_cq(port_.cq(), 0), "ibv_req_notify_cq");
  poll();
  return polled_ == 0;
}

}  // namespace isomem::ibrc
