// A queue pair and its completion queue, made by verbs and then handed over through mlx5dv.
#pragma once

#include <isomem/abi/nic.h>

#include <isomem/plugin/verbs/port.hpp>

namespace isomem::ibgda {

class Queue {
 public:
  // `domain` gives the memory.
  Queue(const verbs::Port& port, ibv_pd& domain, uint32_t entries);

  const isomem_nic_queue& parts() const { return parts_; }
  void connect(const verbs::PortAddress& peer, uint64_t token, int link_timeout);

 private:
  void make_completions(ibv_pd& domain, uint32_t entries);
  void make_pair(ibv_pd& domain, uint32_t requests);
  void expose();

  const verbs::Port& port_;
  plugin::Handle<ibv_cq, ibv_destroy_cq> completions_;
  verbs::QueuePair pair_;
  isomem_nic_queue parts_{};
};

}  // namespace isomem::ibgda
