#include "heaps/symmetric_heap.hpp"

#include <algorithm>
#include <isomem/support/services.hpp>

#include <isomem/support/agreement.hpp>
#include "units.hpp"

namespace isomem::heap {
namespace {

// More than any processor can address, and little enough that no sum of offsets overflows.
constexpr uint64_t kMaxAddressBytes = uint64_t{1} << 57;

// What must be equal on all PEs.
constexpr std::array kTermNames{"the kind of memory (NVSHMEM_HEAP_KIND)",
                                "whether the size is fixed (NVSHMEM_DISABLE_CUDA_VMM)",
                                "the size in bytes", "the growth step in bytes",
                                "whether it is a pool"};
using Terms = std::array<uint64_t, kTermNames.size()>;

Terms terms_of(const isomem_heap_config& config) {
  return {static_cast<uint64_t>(config.memory), config.fixed_size != 0, config.max_bytes,
          config.growth_bytes, config.pool != 0};
}

void compare_terms(const Terms& first, const Terms& other, size_t other_pe) {
  for (size_t term = 0; term < first.size(); ++term) {
    if (first[term] == other[term]) continue;
    throw support::Error(ISOMEM_ERROR_SYMMETRY,
                         std::string("PEs disagree about the heap, on ") + kTermNames[term] +
                             ": PE 0 has " + std::to_string(first[term]) + ", and PE " +
                             std::to_string(other_pe) + " has " + std::to_string(other[term]));
  }
}

void require_config(bool holds, const std::string& message) {
  if (!holds) throw support::Error(ISOMEM_ERROR_INVALID_VALUE, message);
}

}  // namespace

struct SymmetricHeap::Hello {
  Terms terms;
  uint64_t base;
  uint64_t steps_join;
  MemoryLimits::Ids limits;
};

uint64_t pool_step_bytes(const isomem_heap_config& config) {
  const uint64_t step = config.growth_bytes;
  require_config(step == 0 || step % kPageBytes == 0 || kPageBytes % step == 0,
                 "a pool's step of " + bytes_text(step) +
                     " is neither a multiple nor a divisor of " + bytes_text(kPageBytes));
  return std::max(step, kPageBytes);
}

SymmetricHeap::SymmetricHeap(const isomem_heap_config& config, const char* kind,
                             BackingFactory make_backing)
    : parts_{config} {
  const isomem_group& world = *config.job->world;
  const std::vector<Hello> hellos =
      support::gather_or_fail(world, [&] { return prepare(make_backing); });

  std::vector<MemoryLimits::Ids> limits;
  for (size_t pe = 0; pe < hellos.size(); ++pe) {
    compare_terms(hellos[0].terms, hellos[pe].terms, pe);
    limits.push_back(hellos[pe].limits);
    bases_.push_back(hellos[pe].base);
    steps_join_ &= hellos[pe].steps_join != 0;
  }
  parts_.backing->share_limits(limits);
  if (config.pool == 0) bases_ = parts_.space->settle(world, bases_);
  description_ = std::string(kind) + " on " + parts_.backing->name();
}

SymmetricHeap::Hello SymmetricHeap::prepare(BackingFactory make_backing) {
  const isomem_heap_config& config = parts_.config;
  require_config(config.memory == ISOMEM_MEMORY_HOST || config.memory == ISOMEM_MEMORY_DEVICE,
                 "there is no kind of memory numbered " + std::to_string(config.memory));
  require_config(config.domains != nullptr, "a heap needs to know which PEs map each other");
  const isomem_group& world = *config.job->world;
  parts_.domain = std::make_unique<Domain>(config.domains, world.count, world.rank);

  const uint64_t most = kMaxAddressBytes / parts_.domain->size();
  require_config(config.max_bytes != 0 && config.max_bytes <= most,
                 "a heap of " + bytes_text(config.max_bytes) +
                     " a PE is not possible: the size must be from 1 to " + bytes_text(most));
  span_ = round_up(config.max_bytes, kPageBytes);
  const uint64_t step_bytes = config.pool != 0 ? pool_step_bytes(config) : span_;

  parts_.backing = make_backing(config);
  if (parts_.backing->maps_in_place()) {
    parts_.space = std::make_unique<SlottedAddressSpace>(*parts_.backing, *parts_.domain, span_,
                                                         config.pool == 0);
  } else {
    parts_.space = std::make_unique<ScatteredAddressSpace>(*parts_.domain, span_, step_bytes);
  }
  return {terms_of(config), address_bits(base()), parts_.backing->steps_join(),
          parts_.backing->limit_ids()};
}

isomem_heap_layout SymmetricHeap::layout() const {
  isomem_heap_layout layout{.size = sizeof layout,
                            .base = base(),
                            .span = span_,
                            .committed_bytes = &committed_bytes_,
                            .description = description_.c_str()};
  parts_.space->describe(layout);
  return layout;
}

void SymmetricHeap::log(const std::string& message) const {
  support::log(*parts_.config.job->services, ISOMEM_LOG_INFO, "heap",
               description_ + ": " + message);
}

void SymmetricHeap::publish(uint64_t committed_bytes) {
  std::atomic_ref(committed_bytes_).store(committed_bytes, std::memory_order_release);
}

}  // namespace isomem::heap
