#include "queue.hpp"

#include <infiniband/mlx5dv.h>
#include <unistd.h>

#include <bit>

#include <isomem/plugin/transport/poller.hpp>

namespace isomem::ibgda {

// What fits in one entry, after the control and address segments and its own header.
constexpr uint32_t kInlineBytes = MLX5_SEND_WQE_BB - sizeof(mlx5_wqe_ctrl_seg) -
                                  sizeof(mlx5_wqe_raddr_seg) - sizeof(mlx5_wqe_inl_data_seg);

struct Token {
  uint32_t number;
  uint32_t first_packet;
};

Queue::Queue(const verbs::Port& port, ibv_pd& domain, uint32_t entries) : port_(port) {
  make_completions(domain, entries);
  // The library allows several entries for each request, and ours take one.
  for (const uint32_t requests : {(entries + 3) / 4, entries}) {
    make_pair(domain, requests);
    expose();
    if (parts_.request_count >= entries) break;
  }
  uint32_t first_packet = 0;
  support::checked(getentropy(&first_packet, sizeof first_packet), "getentropy");
  parts_.token = std::bit_cast<uint64_t>(Token{pair_->qp_num, first_packet & 0xffffff});
}

// Producers never run more than a queue's length ahead, so nobody need say what has been read.
void Queue::make_completions(ibv_pd& domain, uint32_t entries) {
  ibv_cq_init_attr_ex shape{.cqe = entries - 1,  // The library adds one.
                            .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
                            .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
                            .parent_domain = &domain};
  mlx5dv_cq_init_attr format{.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
                             .cqe_size = sizeof(mlx5_cqe64)};
  completions_.reset(ibv_cq_ex_to_cq(
      verbs::checked(mlx5dv_create_cq(domain.context, &shape, &format), "mlx5dv_create_cq")));
}

// By default the NIC may leave a small result in the completion, for the library to copy out.
void Queue::make_pair(ibv_pd& domain, uint32_t requests) {
  ibv_qp_init_attr_ex shape{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .cap = {.max_send_wr = requests, .max_send_sge = 1, .max_inline_data = kInlineBytes},
      .qp_type = IBV_QPT_RC,
      .comp_mask = IBV_QP_INIT_ATTR_PD,
      .pd = &domain};
  mlx5dv_qp_init_attr options{.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                              .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
  pair_.reset(
      verbs::checked(mlx5dv_create_qp(domain.context, &shape, &options), "mlx5dv_create_qp"));
}

void Queue::expose() {
  mlx5dv_qp pair{};
  mlx5dv_cq completions{};
  mlx5dv_obj objects{.qp = {pair_.get(), &pair}, .cq = {completions_.get(), &completions}};
  verbs::check(std::abs(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ)),
               "mlx5dv_init_obj");
  if (pair.sq.stride != MLX5_SEND_WQE_BB || completions.cqe_size != sizeof(mlx5_cqe64) ||
      !std::has_single_bit(pair.sq.wqe_cnt) || !std::has_single_bit(completions.cqe_cnt)) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "the queues of " + port_.name() + " are not rings of 64-byte entries");
  }
  parts_ = {.size = sizeof parts_,
            .requests = pair.sq.buf,
            .completions = completions.buf,
            .record = &pair.dbrec[MLX5_SND_DBR],
            .doorbell = static_cast<uint64_t*>(pair.bf.reg),
            .request_count = pair.sq.wqe_cnt,
            .completion_count = completions.cqe_cnt,
            .number = pair_->qp_num};
}

void Queue::connect(const verbs::PortAddress& peer, uint64_t token, int link_timeout) {
  const auto far = std::bit_cast<Token>(token);
  port_.connect_qp(*pair_, std::bit_cast<Token>(parts_.token).first_packet,
                   {peer, far.number, far.first_packet}, link_timeout);
}

}  // namespace isomem::ibgda
