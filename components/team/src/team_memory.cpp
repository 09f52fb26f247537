#include "team_memory.hpp"

#include <boost/container_hash/hash.hpp>
#include <isomem/support/fail.hpp>

#include "schedule/schedules.hpp"

namespace isomem::team {
namespace {

constexpr uint32_t kHostInboxBytes = 2048;
constexpr uint64_t kHostInboxBudget = 64 << 10;

std::vector<int32_t> domains_of(const isomem_teams_config& config,
                                const isomem_team_memory& memory) {
  // The CPU never touches a device heap, so in that case only its scratch has to be mapped.
  const bool touches_heap = &memory == config.device || config.heap_memory == ISOMEM_MEMORY_HOST;
  std::map<std::pair<int32_t, int32_t>, int32_t> first_pes;
  std::vector<int32_t> domains(config.job->world->count);
  for (int32_t pe = 0; pe < config.job->world->count; ++pe) {
    const std::pair key(memory.domains[pe], touches_heap ? config.heap_domains[pe] : 0);
    domains[pe] = first_pes.try_emplace(key, pe).first->second;
  }
  return domains;
}

}  // namespace

TeamMemory::TeamMemory(const isomem_teams_config& config, const isomem_team_memory& memory,
                       uint64_t slot_bytes)
    : interface_(memory),
      layout_(ScratchLayout::for_pool(memory.pool_step_bytes, slot_bytes)),
      buffers_{memory.network_buffer_bytes, memory.small_buffer_bytes},
      my_pe_(config.job->world->rank),
      algorithm_(config.algorithm),
      on_device_(&memory == config.device),
      shared_team_size_(static_cast<int32_t>(
          std::count(config.heap_domains, config.heap_domains + config.job->world->count,
                     config.heap_domains[my_pe_]))),
      heap_offsets_(config.host->state->heap_offsets),
      domains_(domains_of(config, memory)) {
  if (any_spans_network({config.heap_domains, config.heap_domains + domains_.size()})) {
    buffers_.buffers_per_step = BufferLayout::kWideStep;
  }
  if (layout_.slots_per_step() > 0) return;
  support::fail(ISOMEM_ERROR_NOT_SUPPORTED,
                "a team of {} PEs needs {} bytes of scratch, but the pool's step is {}",
                domains_.size(), slot_bytes, memory.pool_step_bytes);
}

void TeamMemory::open(uint32_t capacity) {
  void* table = nullptr;
  support::check(interface_.allocate, interface_.context, capacity * sizeof *teams_, &table);
  teams_ = static_cast<isomem_team_state*>(table);
  write(teams_, nullptr, capacity * sizeof *teams_);
  interface_.state->teams = teams_;
  interface_.state->team_capacity = capacity;
}

bool TeamMemory::spans_network(const std::vector<int32_t>& pes) const {
  return std::ranges::any_of(pes, [&](int32_t pe) { return domains_[pe] != domains_[pes[0]]; });
}

bool TeamMemory::any_spans_network(const std::vector<int32_t>& keys) const {
  std::map<int32_t, int32_t> first_domains;
  for (size_t pe = 0; pe < keys.size(); ++pe) {
    if (first_domains.try_emplace(keys[pe], domains_[pe]).first->second != domains_[pe])
      return true;
  }
  return false;
}

bool TeamMemory::is_committed(Pool pool, int32_t slot, const isomem_group& group) {
  const std::lock_guard lock(mutex_);
  const auto step = committed_with_.find({pool, step_of(pool, slot)});
  return step != committed_with_.end() && std::all_of(group.pes, group.pes + group.count,
                                                      [&](int32_t pe) { return step->second[pe]; });
}

void TeamMemory::commit(Pool pool, int32_t slot, const isomem_group& group) {
  const uint64_t step = step_of(pool, slot);
  const uint64_t bytes = pool == Pool::kScratch ? layout_.step_bytes : buffers_.step_bytes();
  support::check(pool == Pool::kScratch ? interface_.commit_scratch : interface_.commit_buffers,
                 interface_.context, &group, step * bytes, bytes);
  const std::lock_guard lock(mutex_);
  std::vector<bool>& peers =
      committed_with_.try_emplace({pool, step}, domains_.size()).first->second;
  for (int32_t rank = 0; rank < group.count; ++rank) peers[group.pes[rank]] = true;
}

char* TeamMemory::scratch_of(int32_t slot, int32_t pe) const {
  if (interface_.domains[pe] != interface_.domains[my_pe_]) return nullptr;
  return static_cast<char*>(
      interface_.scratch_address(interface_.context, layout_.offset_of(slot), pe));
}

void TeamMemory::write(void* to, const void* from, uint64_t bytes) const {
  support::check(interface_.write, interface_.context, to, from, bytes);
}

// A member counts as mapped only if both its heap and its scratch are. Otherwise a flag stored
// directly to its scratch could overtake data that is still crossing the network to its heap.
std::vector<isomem_member> TeamMemory::locate(int32_t slot, const std::vector<int32_t>& pes) const {
  const auto own = reinterpret_cast<intptr_t>(scratch_of(slot, my_pe_));
  std::vector<isomem_member> members;
  members.reserve(pes.size());
  for (const int32_t pe : pes) {
    members.push_back({pe, 0, ISOMEM_UNMAPPED, ISOMEM_UNMAPPED});
    if (domains_[pe] != domains_[my_pe_]) continue;
    members.back().heap_offset = heap_offsets_[pe];
    members.back().scratch_offset = reinterpret_cast<intptr_t>(scratch_of(slot, pe)) - own;
  }
  return members;
}

// Builds the team's schedules, and zeroes the flags in its network buffer.
void TeamMemory::schedule(TeamEntry& entry, int32_t slot, const std::vector<int32_t>& pes) {
  int32_t memory = ISOMEM_MEMORY_DEVICE;
  void* buffer = nullptr;
  if (spans_network(pes)) {
    buffer = interface_.buffer_address(interface_.context, buffers_.offset_of(slot), &memory);
  } else {
    entry.private_buffer = tables_.take(buffers_.bytes_of(slot));
    buffer = entry.private_buffer.get();
  }
  std::vector<int32_t> domains(pes.size());
  std::ranges::transform(pes, domains.begin(), [&](int32_t pe) { return domains_[pe]; });
  entry.schedules = build_schedules({on_device_ ? Processor::kGpu : Processor::kCpu, domains,
                                     entry.members, entry.state.rank, shared_team_size_,
                                     layout_.slot_bytes, buffers_.bytes_of(slot),
                                     static_cast<char*>(buffer), memory == ISOMEM_MEMORY_HOST});
  write(buffer, nullptr, zeroed_buffer_bytes(*entry.header()));
}

TeamEntry TeamMemory::add_team(int32_t slot, const std::vector<int32_t>& pes, int32_t rank) {
  TeamEntry entry{locate(slot, pes)};
  isomem_team_state& state = entry.state;
  state.size = static_cast<int32_t>(pes.size());
  state.rank = rank;
  state.members_hash = boost::hash_range(pes.begin(), pes.end());
  // A grid fills inboxes of any size, so the GPU's take the whole slot.
  state.inbox_bytes = on_device_
                          ? inbox_bytes_within(pes.size(), UINT32_MAX, layout_.slot_bytes)
                          : inbox_bytes_within(pes.size(), kHostInboxBytes, kHostInboxBudget);
  state.scratch = scratch_of(slot, my_pe_);

  uint64_t zeroed_bytes = mapped_scratch_bytes(pes.size(), state.inbox_bytes);
  const bool fits = zeroed_bytes <= layout_.slot_bytes;
  state.algorithm = fits && !spans_network(pes) ? algorithm_ : uint32_t{ISOMEM_ALGORITHM_SCHEDULED};

  // Members and schedules share one table, since each write to a GPU costs microseconds.
  const size_t members_bytes = entry.members.size() * sizeof(isomem_member);
  const auto* members = reinterpret_cast<const char*>(entry.members.data());
  std::vector<char> tables(members, members + members_bytes);
  const bool scheduled = state.algorithm == ISOMEM_ALGORITHM_SCHEDULED;
  if (scheduled) {
    schedule(entry, slot, pes);
    tables.insert(tables.end(), entry.schedules.begin(), entry.schedules.end());
    zeroed_bytes = zeroed_scratch_bytes(*entry.header());
  }
  entry.tables = tables_.take(tables.size());
  char* const table = entry.tables.get();
  state.members = reinterpret_cast<const isomem_member*>(table);
  if (scheduled) state.schedules = reinterpret_cast<const isomem_schedules*>(table + members_bytes);

  write(state.scratch, nullptr, zeroed_bytes);
  write(table, tables.data(), tables.size());
  update_team(slot, entry);
  return entry;
}

}  // namespace isomem::team
