#include "machine.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <isomem/support/agreement.hpp>

namespace isomem::team::test {
namespace {

constexpr uint64_t kPeBytes = kHeapBytes + 4 * kPoolBytes;
// As a flag, this looks like a much later round, so tests notice scratch that was not zeroed.
constexpr char kGarbage = 0x7f;

Pe::Memory& memory_in(void* context) { return *static_cast<Pe::Memory*>(context); }

}  // namespace

Machine::Machine(Description described) : description(std::move(described)), job(size()) {
  if (description.nodes.empty()) description.nodes = description.domains;
  for (int32_t pe = std::ssize(description.addresses); pe < size(); ++pe) {
    description.addresses.push_back(pe);
  }
  // Scratch faults until it is committed.
  memory_ = static_cast<char*>(mmap(nullptr, kPeBytes * size(), PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (memory_ == MAP_FAILED) throw support::system_error("mmap");
}

Machine::~Machine() { munmap(memory_, kPeBytes * size()); }

char* Machine::memory_of(int32_t pe) const {
  return memory_ + description.addresses[pe] * kPeBytes;
}

void Machine::run(const std::function<void(Pe&)>& body, Start start) {
  job.run([&](const isomem_job& mine) {
    Pe pe(*this, mine);
    if (start == Start::kWithBuiltInTeams) {
      ASSERT_EQ(pe.create_teams(), ISOMEM_OK) << pe.error.message;
    }
    body(pe);
    pe.barrier();
  });
}

Pe::Pe(Machine& machine, const isomem_job& job)
    : rank(job.world->rank),
      heap(machine.memory_of(rank)),
      network([this](uint64_t at, uint64_t bytes, int pe) { return translate(at, bytes, pe); },
              rank + 1),
      machine_(machine),
      job_(job) {
  mprotect(heap, kHeapBytes, PROT_READ | PROT_WRITE);
  const Description& described = machine.description;
  for (int32_t pe = 0; pe < machine.size(); ++pe) {
    const bool mapped = described.domains[pe] == described.domains[rank];
    heap_offsets_.push_back(mapped ? machine.memory_of(pe) - heap : ISOMEM_UNMAPPED);
  }
  hooks_ = {sizeof hooks_, this};
  hooks_.waiting = [](void* self, const isomem_report* report) {
    if (const auto& listener = static_cast<Pe*>(self)->on_long_wait) listener(*report);
  };
  const auto is_split = [](const std::vector<int32_t>& keys) {
    return std::ranges::count(keys, keys[0]) != std::ssize(keys);
  };
  if (is_split(described.domains) || is_split(described.nodes)) {
    hooks_.execute = [](void* self, const isomem_request* request, uint64_t* value,
                        isomem_error* out) {
      FakeNetwork& network = static_cast<Pe*>(self)->network;
      return support::to_status(out, [&] {
        if (request->kind != ISOMEM_REQUEST_GET_VALUE) return network.execute(*request);
        *value = network.read(*request);
      });
    };
    hooks_.progress = [](void* self) { static_cast<Pe*>(self)->network.progress(); };
  }
  add_memory(heap + kHeapBytes, described.nodes);
  if (described.has_gpu) add_memory(heap + kHeapBytes + 2 * kPoolBytes, described.domains);
}

void Pe::add_memory(char* pool, const std::vector<int32_t>& domains) {
  Memory& added = memories.emplace_back(Memory{this, pool});
  added.state = {.abi_version = ISOMEM_ABI_VERSION,
                 .flags = hooks_.execute != nullptr ? uint32_t{ISOMEM_STATE_PROXY} : 0,
                 .my_pe = rank,
                 .n_pes = machine_.size(),
                 .heap_base = heap,
                 .heap_span = kHeapBytes,
                 .heap_committed = &kHeapBytes,
                 .heap_offsets = heap_offsets_.data(),
                 .report_queue = &report_queue,
                 .host = &hooks_};
  isomem_team_memory& table = added.table;
  table = {sizeof table, &added, &added.state, domains.data(), kPoolBytes, kStepBytes};
  table.commit_scratch = [](void* context, const isomem_group* group, uint64_t offset,
                            uint64_t bytes, isomem_error* out) {
    Memory& memory = memory_in(context);
    const auto commit = [&] {
      const std::lock_guard lock(memory.owner->mutex_);
      if (memory.fails_commits) throw support::Error(ISOMEM_ERROR_OUT_OF_MEMORY, "no scratch left");
      const uint64_t step = offset / kStepBytes;
      EXPECT_EQ((offset + bytes - 1) / kStepBytes, step);
      if (!memory.committed_with.contains(step)) {
        mprotect(memory.pool + step * kStepBytes, kStepBytes, PROT_READ | PROT_WRITE);
        std::memset(memory.pool + step * kStepBytes, kGarbage, kStepBytes);
      }
      memory.committed_with[step].insert(group->pes, group->pes + group->count);
    };
    return support::to_status(out, [&] { support::all_or_none(*group, commit); });
  };
  table.network_buffer_bytes = table.small_buffer_bytes = kBufferBytes;
  table.commit_buffers = [](void* context, const isomem_group* group, uint64_t offset,
                            uint64_t bytes, isomem_error* out) {
    isomem_status status = ISOMEM_OK;
    for (uint64_t done = 0; done < bytes && status == ISOMEM_OK; done += kStepBytes) {
      status = memory_in(context).table.commit_scratch(context, group, kPoolBytes + offset + done,
                                                       std::min(bytes, kStepBytes), out);
    }
    return status;
  };
  table.buffer_address = [](void* context, uint64_t offset, int32_t*) -> void* {
    return memory_in(context).pool + kPoolBytes + offset;
  };
  table.scratch_address = [](void* context, uint64_t offset, int32_t pe) -> void* {
    Memory& memory = memory_in(context);
    if (memory.table.domains[pe] != memory.table.domains[memory.owner->rank]) return nullptr;
    return memory.owner->translate(reinterpret_cast<uint64_t>(memory.pool + offset), 1, pe);
  };
  table.allocate = [](void* context, uint64_t bytes, void** out, isomem_error*) -> isomem_status {
    const std::lock_guard lock(memory_in(context).owner->mutex_);
    *out = memory_in(context).allocations.emplace_back(bytes, kGarbage).data();
    return ISOMEM_OK;
  };
  table.write = [](void* context, void* to, const void* from, uint64_t bytes, isomem_error* out) {
    return support::to_status(out, [&] {
      Memory& memory = memory_in(context);
      const std::lock_guard lock(memory.owner->mutex_);
      if (memory.fails_writes) throw support::Error(ISOMEM_ERROR_INTERNAL, "the copy failed");
      ++memory.writes;
      from != nullptr ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
    });
  };
}

char* Pe::translate(uint64_t address, uint64_t bytes, int pe) {
  const uint64_t offset = address - reinterpret_cast<uint64_t>(heap);
  bool reachable = offset < kHeapBytes && bytes <= kHeapBytes - offset;
  const std::lock_guard lock(mutex_);
  for (const Memory& memory : memories) {
    const uint64_t in_pool = address - reinterpret_cast<uint64_t>(memory.pool);
    const auto step = memory.committed_with.find(in_pool / kStepBytes);
    reachable = reachable || (step != memory.committed_with.end() && step->second.contains(pe) &&
                              in_pool % kStepBytes + bytes <= kStepBytes);
  }
  if (!reachable)
    throw std::out_of_range("that memory is not shared with PE " + std::to_string(pe));
  return machine_.memory_of(pe) + offset;
}

isomem_status Pe::create_teams(const std::function<void(isomem_teams_config&)>& adjust) {
  const Description& described = machine_.description;
  isomem_teams_config config{sizeof config,
                             &job_,
                             described.nodes.data(),
                             described.domains.data(),
                             described.max_user_teams,
                             described.algorithm,
                             &memories.front().table,
                             described.has_gpu ? &memories.back().table : nullptr,
                             described.has_gpu ? ISOMEM_MEMORY_DEVICE : ISOMEM_MEMORY_HOST};
  if (adjust) adjust(config);
  return isomem_teams_create(&config, &teams, &error);
}

int32_t Pe::split(int32_t parent, int32_t start, int32_t stride, int32_t count) {
  int32_t team = 0;
  isomem_error why{};
  EXPECT_EQ(isomem_teams_split_strided(teams, parent, start, stride, count, nullptr, &team, &why),
            ISOMEM_OK)
      << why.message;
  return team;
}

int32_t Pe::join(uint64_t id, int32_t count, int32_t team_rank) {
  const isomem_team_options options{sizeof options, 0, id};
  int32_t team = 0;
  isomem_error why{};
  EXPECT_EQ(isomem_teams_join(teams, &options, count, team_rank, &team, &why), ISOMEM_OK)
      << why.message;
  return team;
}

void Pe::release(int32_t team) {
  isomem_error why{};
  EXPECT_EQ(isomem_teams_release(teams, team, &why), ISOMEM_OK) << why.message;
}

std::vector<int32_t> Pe::members(int32_t team) {
  const isomem_group* group = isomem_teams_group(teams, team);
  if (group == nullptr) return {};
  std::vector<int32_t> heard = support::allgather(*group, rank);
  EXPECT_EQ(heard, std::vector(group->pes, group->pes + group->count));
  for (const Memory& memory : memories) {
    const isomem_team_state& entry = memory.state.teams[team];
    std::vector<int32_t> listed(entry.size);
    for (int32_t member = 0; member < entry.size; ++member)
      listed[member] = entry.members[member].pe;
    EXPECT_EQ(listed, heard);
    EXPECT_EQ(heard.at(entry.rank), rank);
  }
  return heard;
}

void Pe::barrier() {
  network.execute({ISOMEM_REQUEST_QUIET});
  machine_.job.barrier();
}

}  // namespace isomem::team::test
