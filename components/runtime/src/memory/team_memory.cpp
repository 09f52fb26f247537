#include "memory/team_memory.hpp"

#include <algorithm>
#include <bit>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>
#include <numeric>

namespace isomem::runtime {
namespace {

// The CPU, which has one chunk in flight where a GPU has many, gets this much less. So do the teams
// beyond the first few.
constexpr uint64_t kSmallShare = 16;

// In a large team, a buffer must still hold a few words for each member.
uint64_t buffer_bytes_for(const isomem_job& job, uint64_t wanted) {
  constexpr uint64_t kMinBytes = 1 << 20;
  constexpr uint64_t kBytesPerMember = 512;
  return std::bit_ceil(std::max({wanted, kMinBytes, kBytesPerMember * job.world->count}));
}

}  // namespace

isomem_heap_config sized_scratch(isomem_heap_config pool, int32_t space) {
  const isomem_scratch_sizes sizes = isomem_teams_scratch_sizes(
      support::number_setting(*pool.job->services, "NVSHMEM_MAX_TEAMS"), pool.job->world->count,
      space == ISOMEM_SPACE_HOST_SCRATCH ? ISOMEM_MEMORY_HOST : ISOMEM_MEMORY_DEVICE);
  pool.pool = 1;
  pool.growth_bytes = sizes.step_bytes;
  pool.max_bytes = sizes.pool_bytes;
  return pool;
}

TeamMemory::TeamMemory(const isomem_heap_config& pool, uint64_t max_teams, Network network,
                       int32_t space, Memory& memory, isomem_state& state,
                       std::unique_ptr<SharedHeap> tried)
    : memory_(memory),
      network_(network),
      buffer_space_(space == ISOMEM_SPACE_HOST_SCRATCH ? ISOMEM_SPACE_HOST_BUFFERS
                                                       : ISOMEM_SPACE_DEVICE_BUFFERS),
      max_teams_(max_teams),
      config_(pool),
      pool_(std::move(tried)),
      table_{.size = sizeof table_,
             .context = this,
             .state = &state,
             .domains = pool.domains,
             .pool_bytes = config_.max_bytes,
             .pool_step_bytes = config_.growth_bytes} {
  if (pool_) {
    pool_->set_network(network, space);
  } else {
    pool_ = std::make_unique<SharedHeap>(config_, network, space);
  }
  table_.commit_scratch = [](void* self, const isomem_group* group, uint64_t offset, uint64_t bytes,
                             isomem_error* error) {
    return support::to_status(
        error, [&] { static_cast<TeamMemory*>(self)->pool_->commit(*group, offset, bytes); });
  };
  table_.scratch_address = [](void* self, uint64_t offset, int32_t pe) {
    return isomem_heap_address(static_cast<TeamMemory*>(self)->pool_->get(), offset, pe);
  };
  table_.allocate = [](void* self, uint64_t bytes, void** out, isomem_error* error) {
    return support::to_status(
        error, [&] { *out = static_cast<TeamMemory*>(self)->memory_.allocate(bytes); });
  };
  table_.write = [](void* self, void* to, const void* from, uint64_t bytes, isomem_error* error) {
    return support::to_status(error,
                              [&] { static_cast<TeamMemory*>(self)->write(to, from, bytes); });
  };
  const uint64_t wanted = support::number_setting(*pool.job->services, "NVSHMEM_TEAM_BUFFER_SIZE");
  table_.network_buffer_bytes = buffer_bytes_for(
      *pool.job, space == ISOMEM_SPACE_HOST_SCRATCH ? wanted / kSmallShare : wanted);
  table_.small_buffer_bytes =
      buffer_bytes_for(*pool.job, table_.network_buffer_bytes / kSmallShare);
  table_.commit_buffers = [](void* self, const isomem_group* group, uint64_t offset, uint64_t bytes,
                             isomem_error* error) {
    return support::to_status(
        error, [&] { static_cast<TeamMemory*>(self)->commit_buffers(*group, offset, bytes); });
  };
  table_.buffer_address = [](void* context, uint64_t offset, int32_t* kind) {
    const auto& self = *static_cast<TeamMemory*>(context);
    *kind = self.buffer_memory_;
    return isomem_heap_address(self.buffers_->get(), offset, self.config_.job->world->rank);
  };
}

// The pool is made at the first commit, since only then is it known whether the scratch could be
// registered. If the proxy would have to stage GPU memory, the buffers go in pinned host memory
// instead: kernels then copy over PCIe themselves, and the proxy makes no CUDA call.
void TeamMemory::commit_buffers(const isomem_group& group, uint64_t offset, uint64_t bytes) {
  if (!buffers_) {
    const isomem_group& world = *config_.job->world;
    own_domains_.resize(world.count);
    std::iota(own_domains_.begin(), own_domains_.end(), 0);
    isomem_heap_config config = config_;
    if (config.memory == ISOMEM_MEMORY_DEVICE && network_.ibgda == nullptr) {
      const auto stages = static_cast<char>(isomem_proxy_stages_gpu_memory(network_.proxy));
      if (std::ranges::max(support::allgather(world, stages)) != 0) {
        config.memory = ISOMEM_MEMORY_HOST;
      }
    }
    buffer_memory_ = config.memory;
    config.domains = own_domains_.data();
    config.fabric = 0;
    config.growth_bytes = bytes;
    config.max_bytes =
        table_.network_buffer_bytes * isomem_teams_max_handles(max_teams_, world.count) + bytes;
    buffers_.emplace(config, network_, buffer_space_);
  }
  buffers_->commit(group, offset, bytes);
}

void TeamMemory::write(void* to, const void* from, uint64_t bytes) {
  memory_.write(to, from, bytes);
  if (from != nullptr || network_.proxy == nullptr) return;
  // The proxy thread will store peers' flags in this zeroed scratch. At init, only other processes
  // order the two writes; this request adds a happens-before edge within this process.
  const isomem_request flush{.kind = ISOMEM_REQUEST_FLUSH, .pe = -1};
  uint64_t unused = 0;
  support::check(isomem_proxy_execute, network_.proxy, &flush, &unused);
}

}  // namespace isomem::runtime
