#include "offers.hpp"

#include <unistd.h>

#include <bit>

#include <isomem/plugin/transport/poller.hpp>

namespace isomem::ibrc {
namespace {

constexpr uint32_t kQueueKey = 0x150e3e31;  // Any number with its top bit clear.

}  // namespace

Offers::Offers(const Port& port, const isomem_job& job)
    : port_(port), job_(job), buffers_(port, false) {
  plugin::must(getentropy(&instance_, sizeof instance_), "getentropy");
  ibv_qp_init_attr shape{.send_cq = port.completions(),
                         .recv_cq = port.completions(),
                         .cap = {kSends, kReceives, 1, 1},
                         .qp_type = IBV_QPT_UD,
                         .sq_sig_all = 1};
  queue_.reset(checked(ibv_create_qp(port.domain(), &shape), "ibv_create_qp"));
  ibv_qp_attr wanted{.qkey = kQueueKey, .pkey_index = port.partition(), .port_num = port.number()};
  for (const auto& [state, fields] :
       {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
    wanted.qp_state = state;
    check(ibv_modify_qp(queue_.get(), &wanted, IBV_QP_STATE | fields), "ibv_modify_qp");
  }
  for (uint32_t index = 0; index < kReceives; ++index) post_receive(index);
}

void Offers::post_receive(uint32_t index) {
  ibv_sge piece = buffers_.piece(&buffers_->receives[index], sizeof buffers_->receives[index]);
  ibv_recv_wr request{std::bit_cast<uint64_t>(WorkId{WorkId::kOfferReceived, 0, index}), nullptr,
                      &piece, 1};
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_recv(queue_.get(), &request, &refused), "ibv_post_recv");
}

void Offers::send(int32_t pe, const Address& address, const Offer& offer) {
  if (sending_ == kSends) return;
  auto& path = paths_[pe];
  if (!path) {
    ibv_ah_attr wanted = port_.path_to(address.route);
    path.reset(checked(ibv_create_ah(port_.domain(), &wanted), "ibv_create_ah"));
  }
  Datagram& datagram = buffers_->sends[next_send_ % kSends];
  std::memset(&datagram, 0, sizeof datagram);
  datagram.offer = offer;
  datagram.signature = support::sign_record(job_, offer);
  ibv_sge piece = buffers_.piece(&datagram, sizeof datagram);
  ibv_send_wr request{.wr_id = std::bit_cast<uint64_t>(WorkId{WorkId::kOfferSent}),
                      .sg_list = &piece,
                      .num_sge = 1,
                      .opcode = IBV_WR_SEND,
                      .wr = {.ud = {path.get(), address.offer_queue, kQueueKey}}};
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(queue_.get(), &request, &refused), "ibv_post_send");
  ++sending_;
  ++next_send_;
}

std::optional<Offer> Offers::received(const ibv_wc& completion) {
  // Posting to a queue pair that has failed would only bring the buffer straight back.
  if (completion.status == IBV_WC_WR_FLUSH_ERR) return std::nullopt;
  const uint32_t index = std::bit_cast<WorkId>(completion.wr_id).number;
  const auto [offer, signature] = buffers_->receives[index].datagram;
  post_receive(index);
  const bool genuine = completion.status == IBV_WC_SUCCESS &&
                       completion.byte_len == sizeof buffers_->receives[index] &&
                       offer.instance == instance_ && offer.from >= 0 &&
                       offer.from < job_.world->count && support::is_signed(job_, offer, signature);
  return genuine ? std::optional(offer) : std::nullopt;
}

}  // namespace isomem::ibrc
