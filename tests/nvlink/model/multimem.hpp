// The multimem instructions on the CPU, for core's multicast.hpp. To expose a missing proxy fence,
// the model flags an access that has no fence before it, and delays stores until the next fence.
#pragma once

#include <cstdint>
#include <cstring>
#include <isomem/core/collective/operators.hpp>
#include <isomem/core/collective/reducer.hpp>
#include <vector>

#include "gpu_model.hpp"

#define ISOMEM_HAS_MULTIMEM 1

namespace gpu_model {

struct MultimemThread {
  bool is_fenced = false;
  bool has_unfenced_access = false;
  size_t bytes_loaded = 0;
  size_t bytes_stored = 0;
  std::vector<std::pair<char*, std::vector<char>>> pending_stores;

  std::vector<char*> access(const void* address, size_t bytes) {
    if (!is_fenced) violation("no proxy fence comes before a multimem access");
    if (reinterpret_cast<uintptr_t>(address) % bytes != 0) violation("multimem is misaligned");
    has_unfenced_access = true;
    return multicast_targets(address);
  }
};

inline thread_local MultimemThread multimem;

}  // namespace gpu_model

ISOMEM_BEGIN_CORE

inline void fence_aliases() {
  gpu_model::MultimemThread& thread = gpu_model::multimem;
  for (const auto& [to, data] : thread.pending_stores) std::memcpy(to, data.data(), data.size());
  thread.pending_stores.clear();
  thread.is_fenced = true;
  thread.has_unfenced_access = false;
}

template <class Unit>
void store_to_all(Unit* to, Unit value) {
  const auto* data = reinterpret_cast<const char*>(&value);
  for (char* target : gpu_model::multimem.access(to, sizeof value)) {
    gpu_model::multimem.pending_stores.push_back({target, {data, data + sizeof value}});
  }
  gpu_model::multimem.bytes_stored += sizeof value;
}

// It combines in the order in which devices were added, which differs from run to run.
template <class T, class Operator, class Word>
struct ModelledMultimem {
  using Unit = Word;

  Unit operator()(const Unit* from) const {
    const std::vector<char*> targets = gpu_model::multimem.access(from, sizeof(Unit));
    T totals[sizeof(Unit) / sizeof(T)];
    std::memcpy(totals, targets[0], sizeof totals);
    for (size_t member = 1; member < targets.size(); ++member) {
      const auto* theirs = reinterpret_cast<const T*>(targets[member]);
      for (T& total : totals) total = Operator()(total, *theirs++);
    }
    gpu_model::multimem.bytes_loaded += sizeof(Unit);
    return bit_cast<Unit>(totals);
  }
};

template <class T, class Operator>
struct Multimem;

// There is one specialization for each width that the real instructions have.
template <>
struct Multimem<float, Sum> : ModelledMultimem<float, Sum, Vector> {};
template <>
struct Multimem<int32_t, Maximum> : ModelledMultimem<int32_t, Maximum, uint32_t> {};
template <>
struct Multimem<uint8_t, BitXor> : ModelledMultimem<uint8_t, BitXor, uint64_t> {};

ISOMEM_END_CORE
