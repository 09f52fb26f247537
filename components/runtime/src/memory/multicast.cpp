#include "memory/multicast.hpp"

#include <fmt/core.h>

#include <isomem/support/error.hpp>
#include <isomem/support/pe_names.hpp>
#include <isomem/support/services.hpp>
#include <vector>

namespace isomem::runtime {

void Multicast::install_hooks(isomem_teams_config& config) {
  if (topology_.multicast_gpus.empty()) return;
  config.multicast_context = this;
  config.open_multicast = [](void* self, const isomem_group* team, int64_t* offset,
                             isomem_error* error) {
    return support::to_status(error, [&] { *offset = static_cast<Multicast*>(self)->open(*team); });
  };
  config.close_multicast = [](void* context, int64_t offset) {
    const auto& self = *static_cast<Multicast*>(context);
    isomem_heap_close_multicast(self.heap_, self.base_ + offset);
  };
}

// An NVSwitch has few multicast groups, so it is normal for a team to get none.
int64_t Multicast::open(const isomem_group& team) const {
  const std::vector<int32_t> pes(team.pes, team.pes + team.count);
  if (!can_multicast(topology_, pes)) return 0;
  void* address = nullptr;
  isomem_error error{};
  const isomem_status status = isomem_heap_open_multicast(heap_, &team, &address, &error);
  if (status == ISOMEM_ERROR_PEER_FAILED) throw support::Error(status, error.message);
  const bool works = status == ISOMEM_OK;
  support::log(services_, ISOMEM_LOG_INFO, "topology",
               fmt::format("the team of {} has {}{}", support::pe_names(pes),
                           works ? "multicast" : "no multicast: ", works ? "" : error.message));
  return works ? reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(base_) : 0;
}

}  // namespace isomem::runtime
