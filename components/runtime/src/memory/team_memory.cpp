#include "memory/team_memory.hpp"

#include <algorithm>

namespace isomem::runtime {
namespace {

isomem_heap_config sized_pool(isomem_heap_config pool, uint64_t max_teams) {
  constexpr uint64_t kStepBytes = 2 << 20;
  constexpr uint64_t kBytesPerTeam = 8 << 20;
  constexpr uint64_t kMinTeams = 256;
  pool.pool = 1;
  pool.growth_bytes = kStepBytes;
  pool.max_bytes = kBytesPerTeam * std::max(max_teams, kMinTeams);
  return pool;
}

}  // namespace

TeamMemory::TeamMemory(isomem_heap_config pool, uint64_t max_teams, Network network, int32_t space,
                       Memory& memory, isomem_state& state)
    : memory_(memory),
      proxy_(network.proxy),
      config_(sized_pool(pool, max_teams)),
      pool_(config_, network, space),
      table_{.size = sizeof table_,
             .context = this,
             .state = &state,
             .domains = pool.domains,
             .pool_bytes = config_.max_bytes,
             .pool_step_bytes = config_.growth_bytes} {
  table_.commit_scratch = [](void* self, const isomem_group* group, uint64_t offset, uint64_t bytes,
                             isomem_error* error) {
    return isomem_heap_commit(static_cast<TeamMemory*>(self)->pool_.get(), group, offset, bytes,
                              error);
  };
  table_.scratch_address = [](void* self, uint64_t offset, int32_t pe) {
    return isomem_heap_address(static_cast<TeamMemory*>(self)->pool_.get(), offset, pe);
  };
  table_.allocate = [](void* self, uint64_t bytes, void** out, isomem_error* error) {
    return support::to_status(
        error, [&] { *out = static_cast<TeamMemory*>(self)->memory_.allocate(bytes); });
  };
  table_.write = [](void* self, void* to, const void* from, uint64_t bytes, isomem_error* error) {
    return support::to_status(error,
                              [&] { static_cast<TeamMemory*>(self)->write(to, from, bytes); });
  };
}

void TeamMemory::write(void* to, const void* from, uint64_t bytes) {
  memory_.write(to, from, bytes);
  if (from != nullptr || proxy_ == nullptr) return;
  // The proxy thread will store peers' flags in this zeroed scratch. At init, only other processes
  // order the two writes; this request adds a happens-before edge within this process.
  const isomem_request flush{.kind = ISOMEM_REQUEST_FLUSH, .pe = -1};
  uint64_t unused = 0;
  support::check(isomem_proxy_execute, proxy_, &flush, &unused);
}

}  // namespace isomem::runtime
