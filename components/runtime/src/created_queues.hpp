// The queues that a program creates, and which of them each of its handles stands for.
#pragma once

#include <isomem/component/proxy.h>

#include "ibgda/ibgda.hpp"

namespace isomem::runtime {

class CreatedQueues {
 public:
  // `proxy` is null if loads and stores reach every heap, and `ibgda` if it is not in use.
  CreatedQueues(const isomem_services& services, isomem_proxy* proxy, Ibgda* ibgda)
      : services_(services), proxy_(proxy), ibgda_(ibgda) {}

  // Collective: see isomem_runtime_create_queues.
  void create(const isomem_group& world, std::span<int32_t> queues);

 private:
  bool add_queue(const isomem_group& world);

  const isomem_services& services_;
  isomem_proxy* proxy_;
  Ibgda* ibgda_;
  uint32_t count_ = 0;
  uint32_t shared_ = 0;    // Handles that got no queue of their own.
  std::string exhausted_;  // Why there will be no more.
};

}  // namespace isomem::runtime
