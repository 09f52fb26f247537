#include "created_queues.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/pe_names.hpp>
#include <isomem/support/services.hpp>

namespace isomem::runtime {

void CreatedQueues::create(const isomem_group& world, std::span<int32_t> queues) {
  const std::vector<size_t> counts = support::allgather(world, queues.size());
  const auto odd = std::ranges::find_if(counts, [&](size_t count) { return count != counts[0]; });
  if (odd != counts.end()) {
    throw support::Error(ISOMEM_ERROR_SYMMETRY,
                         "all PEs must ask for the same number of queue pairs, but PE 0 asks for " +
                             std::to_string(counts[0]) + " and " +
                             support::pe_name(odd - counts.begin()) + " for " +
                             std::to_string(*odd));
  }
  std::ranges::fill(queues, ISOMEM_DEFAULT_QUEUE);
  if (proxy_ == nullptr) return;

  size_t own = 0;
  while (own < queues.size() && add_queue(world)) queues[own++] = static_cast<int32_t>(count_);
  isomem_proxy_open_queues(proxy_, count_);
  if (own == queues.size()) return;
  if (count_ != 0) {
    for (int32_t& queue : queues.subspan(own)) queue = static_cast<int32_t>(1 + shared_++ % count_);
  }
  support::log(services_, ISOMEM_LOG_INFO, "transport",
               std::to_string(queues.size() - own) + " of " + std::to_string(queues.size()) +
                   " new queue pair handles share " +
                   (count_ == 0 ? "the default queue" : "earlier queues") + ", as " + exhausted_);
}

// The NIC is not asked again after it has refused, since each attempt costs pinned memory.
bool CreatedQueues::add_queue(const isomem_group& world) {
  if (count_ == ISOMEM_ALL_QUEUES - 1) {
    exhausted_ = "a job can create " + std::to_string(count_) + " queues";
  }
  if (exhausted_.empty()) {
    const std::string refusal = add_nic_queue_(world);
    if (!refusal.empty()) exhausted_ = fmt::format("the NIC has no more {}", refusal);
  }
  if (exhausted_.empty()) ++count_;
  return exhausted_.empty();
}

}  // namespace isomem::runtime
