#include "heaps/symmetric_heap.hpp"

#include <algorithm>
#include <atomic>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/services.hpp>

#include "units.hpp"

namespace isomem::heap {
namespace {

// More than any processor can address, yet small enough that no sum of offsets overflows.
constexpr uint64_t kMaxAddressBytes = uint64_t{1} << 57;

// The fields of the configuration that must be equal on all PEs.
constexpr std::array kFieldNames{"the kind of memory (NVSHMEM_HEAP_KIND)",
                                 "whether the size is fixed (NVSHMEM_DISABLE_CUDA_VMM)",
                                 "the size in bytes", "the growth step in bytes",
                                 "whether it is a pool"};
using ConfigFields = std::array<uint64_t, kFieldNames.size()>;

ConfigFields fields_of(const isomem_heap_config& config) {
  return {static_cast<uint64_t>(config.memory), config.fixed_size != 0, config.max_bytes,
          config.growth_bytes, config.pool != 0};
}

void require_equal_fields(const ConfigFields& first, const ConfigFields& other, size_t other_pe) {
  for (size_t field = 0; field < first.size(); ++field) {
    if (first[field] == other[field]) continue;
    support::fail(ISOMEM_ERROR_SYMMETRY,
                  "PEs disagree about the heap, on {}: PE 0 has {}, and PE {} has {}",
                  kFieldNames[field], first[field], other_pe, other[field]);
  }
}

void require_config(bool holds, const std::string& message) {
  if (!holds) throw support::Error(ISOMEM_ERROR_INVALID_VALUE, message);
}

// The ids of cgroups share their high bytes with the machine's id, which comes first. This turns
// those into zeros, which cost nothing to gather, and a second call restores them.
MemoryLimits::Ids xor_with_first(MemoryLimits::Ids ids) {
  for (size_t at = 1; at < ids.size() && ids[at] != 0; ++at) ids[at] ^= ids[0];
  return ids;
}

}  // namespace

struct SymmetricHeap::PeRecord {
  ConfigFields fields;
  uint64_t base;
  uint64_t blocks_span_steps;
  MemoryLimits::Ids limits;
};

uint64_t pool_step_bytes(const isomem_heap_config& config) {
  const uint64_t step = config.growth_bytes;
  require_config(
      step == 0 || step % kPageBytes == 0 || kPageBytes % step == 0,
      fmt::format("a pool's step of {} bytes is neither a multiple nor a divisor of {} bytes", step,
                  kPageBytes));
  return std::max(step, kPageBytes);
}

SymmetricHeap::SymmetricHeap(const isomem_heap_config& config, const char* kind,
                             BackingFactory make_backing)
    : parts_{config} {
  const auto* const sibling = static_cast<const SymmetricHeap*>(config.sibling);
  const bool tries_peers = config.refused != nullptr && config.memory == ISOMEM_MEMORY_DEVICE;
  if (config.pool != 0 && (sibling != nullptr || tries_peers)) {
    if (sibling != nullptr) neighbours_limits_ = sibling->neighbours_limits_;
    start_alone(make_backing);
  } else {
    start_together(make_backing);
  }
  if (parts_.failure) return;
  parts_.backing->share_limits(neighbours_limits_);
  description_ = fmt::format("{} on {}", kind, parts_.backing->name());
}

void SymmetricHeap::start_together(BackingFactory make_backing) {
  const isomem_group& world = *parts_.config.job->world;
  const std::vector<PeRecord> records = support::gather_or_fail(world, [&] {
    prepare(make_backing);
    return PeRecord{fields_of(parts_.config), address_bits(base()),
                    parts_.backing->blocks_span_steps(), xor_with_first(MemoryLimits().ids())};
  });

  const MemoryLimits::Ids mine = xor_with_first(records[world.rank].limits);
  const auto is_mine = [&](uint64_t id) { return id != 0 && std::ranges::count(mine, id) != 0; };
  for (size_t pe = 0; pe < records.size(); ++pe) {
    require_equal_fields(records[0].fields, records[pe].fields, pe);
    const MemoryLimits::Ids theirs = xor_with_first(records[pe].limits);
    if (std::ranges::any_of(theirs, is_mine)) neighbours_limits_.push_back(theirs);
    bases_.push_back(records[pe].base);
    blocks_span_steps_ &= records[pe].blocks_span_steps != 0;
  }
  if (parts_.config.pool == 0) bases_ = parts_.space->agree_on_base(world, bases_);
}

// An invalid configuration is the same on all PEs, so it can be thrown at once.
void SymmetricHeap::start_alone(BackingFactory make_backing) {
  isomem_error error;
  const isomem_status status = support::to_status(&error, [&] { prepare(make_backing); });
  if (status == ISOMEM_ERROR_INVALID_VALUE) throw support::Error(status, error.message);
  if (status != ISOMEM_OK) parts_.failure.emplace(status, error.message);
}

void SymmetricHeap::prepare(BackingFactory make_backing) {
  const isomem_heap_config& config = parts_.config;
  require_config(config.memory == ISOMEM_MEMORY_HOST || config.memory == ISOMEM_MEMORY_DEVICE,
                 fmt::format("there is no kind of memory numbered {}", config.memory));
  require_config(config.domains != nullptr, "a heap needs to know which PEs map each other");
  const isomem_group& world = *config.job->world;
  parts_.domain = std::make_unique<Domain>(config.domains, world.count, world.rank);

  const uint64_t most = kMaxAddressBytes / parts_.domain->size();
  require_config(
      config.max_bytes != 0 && config.max_bytes <= most,
      fmt::format("a heap of {} bytes a PE is not possible: the size must be from 1 to {} bytes",
                  config.max_bytes, most));
  span_ = round_up(config.max_bytes, kPageBytes);
  const uint64_t step_bytes = config.pool != 0 ? pool_step_bytes(config) : span_;

  parts_.backing = make_backing(config);
  if (parts_.backing->maps_in_place()) {
    parts_.space =
        std::make_unique<SlottedAddressSpace>(*parts_.backing, *parts_.domain, span_, config);
  } else {
    parts_.space = std::make_unique<ScatteredAddressSpace>(*parts_.domain, span_, step_bytes);
  }
}

isomem_heap_layout SymmetricHeap::layout() const {
  isomem_heap_layout layout{.size = sizeof layout,
                            .base = base(),
                            .span = span_,
                            .committed_bytes = &committed_bytes_,
                            .description = description_.c_str()};
  if (parts_.space) parts_.space->describe(layout);
  return layout;
}

void SymmetricHeap::log(const std::string& message) const {
  support::log(*parts_.config.job->services, ISOMEM_LOG_INFO, "heap",
               fmt::format("{}: {}", description_, message));
}

void SymmetricHeap::set_committed_bytes(uint64_t committed_bytes) {
  std::atomic_ref(committed_bytes_).store(committed_bytes, std::memory_order_release);
}

}  // namespace isomem::heap
