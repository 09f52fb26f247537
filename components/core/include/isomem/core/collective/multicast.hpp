// The direct algorithm's moves by NVLink multicast: a store to a team's multicast address reaches
// every member's copy, and a load from it combines them in the switch.
#pragma once

#include <isomem/core/collective/arguments.hpp>
#include <isomem/core/collective/operators.hpp>
#include <isomem/core/collective/reducer.hpp>

ISOMEM_BEGIN_CORE

// Where the switch can do the reduction: loads a Unit, combined over all members.
template <class T, class Operator>
struct Multimem {
  using Unit = void;
};

ISOMEM_END_CORE

// These give Multimem's cases, store_to_all, fence_aliases and ISOMEM_HAS_MULTIMEM.
#if ISOMEM_ON_GPU
#include <isomem/core/collective/multimem_gpu.hpp>
#elif defined(ISOMEM_MULTIMEM_MODEL)
#include ISOMEM_MULTIMEM_MODEL
#endif

ISOMEM_BEGIN_CORE

// For a team that has a multicast offset.
ISOMEM_FN bool is_bound(const isomem_state& state, const void* address, size_t bytes) {
  const uint64_t offset = address_of(address) - address_of(state.heap_base);
  return offset < state.heap_span && offset + bytes <= load_relaxed(state.multicast_limit);
}

// What nvshmemx_mc_ptr gives.
ISOMEM_FN void* multicast_pointer(const isomem_state& state, const Team& team,
                                  const void* address) {
  const bool exists =
      team.multicast_offset != 0 && is_bound(state, address, 1) && is_in_heap(state, address, 1);
  return exists ? copy_at(address, team.multicast_offset) : nullptr;
}

// Aligned vectors. At least one end is a multicast address.
struct MulticastRun {
  char* to;
  const char* from;
  size_t bytes;
  bool to_all;
};

// Says whether the reducer has a multimem form, and so has done the work.
template <class Reducer>
ISOMEM_FN bool fold_by_multicast(const Reducer&, Lanes, const MulticastRun&) {
  return false;
}

#ifdef ISOMEM_HAS_MULTIMEM

// A multicast address is an alias of the members' own, so the handshakes order their accesses to
// the buffers against these only if a proxy fence lies between.
template <class Unit, class Load>
ISOMEM_FN void move_units(Lanes lanes, const MulticastRun& run, Load load) {
  constexpr uint32_t kInFlight = 2;
  const auto* in = reinterpret_cast<const Unit*>(run.from);
  auto* out = reinterpret_cast<Unit*>(run.to);
  const size_t count = run.bytes / sizeof(Unit);
  fence_aliases();
  ISOMEM_NO_UNROLL
  for (size_t at = lanes.rank; at < count; at += kInFlight * lanes.size) {
    Unit got[kInFlight];
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kInFlight; ++k) {
      got[k] = at + k * lanes.size < count ? load(in + at + k * lanes.size) : Unit{};
    }
    ISOMEM_UNROLL
    for (uint32_t k = 0; k < kInFlight; ++k) {
      if (at + k * lanes.size >= count) break;
      Unit* to = out + at + k * lanes.size;
      run.to_all ? store_to_all(to, got[k]) : store_data(to, got[k]);
    }
  }
  fence_aliases();
}

template <class Unit>
inline constexpr bool kIsUnit = true;
template <>
inline constexpr bool kIsUnit<void> = false;

template <class T, class Operator, class Unit = typename Multimem<T, Operator>::Unit>
ISOMEM_FN bool fold_by_multicast(const ElementReducer<T, Operator>&, Lanes lanes,
                                 const MulticastRun& run) {
  if constexpr (kIsUnit<Unit>) move_units<Unit>(lanes, run, Multimem<T, Operator>());
  return kIsUnit<Unit>;
}

#endif

// Reduces the front of this member's slice, and says how many bytes that was. Slices are apart, so
// members need not choose alike.
template <class Reducer>
ISOMEM_FN size_t reduce_by_multicast(const isomem_state& state, Lanes lanes, const Team& team,
                                     MulticastRun slice, const Reducer& reducer) {
  if ((address_of(slice.to) | address_of(slice.from)) % sizeof(Vector) != 0 ||
      !is_bound(state, slice.from, slice.bytes) ||
      (slice.to_all && !is_bound(state, slice.to, slice.bytes))) {
    return 0;
  }
  slice.bytes -= slice.bytes % sizeof(Vector);
  slice.from += team.multicast_offset;
  if (slice.to_all) slice.to += team.multicast_offset;
  return fold_by_multicast(reducer, lanes, slice) ? slice.bytes : 0;
}

// Does a broadcast or an fcollect if it can, and says whether it did. A broadcast's members must
// choose alike, so the choice ignores the root's source and what this file is compiled for.
ISOMEM_FN bool spread_by_multicast(const isomem_state& state, Lanes lanes, const Team& team,
                                   const Collective& c) {
  if (c.kind != Kind::kBroadcast && c.kind != Kind::kFcollect) return false;
  char* to = c.dest + (c.kind == Kind::kFcollect ? team.rank * c.bytes : 0);
  if ((address_of(to) | c.bytes) % sizeof(Vector) != 0 || !is_bound(state, to, c.bytes)) {
    return false;
  }
  if (!c.sends(team.rank)) return true;
#ifdef ISOMEM_HAS_MULTIMEM
  if (address_of(c.source) % sizeof(Vector) == 0) {
    move_units<Vector>(lanes, {to + team.multicast_offset, c.source, c.bytes, true},
                       [](const Vector* from) { return load_data(from); });
    return true;
  }
#endif
  if (c.kind == Kind::kFcollect) return false;
  ISOMEM_NO_UNROLL
  for (int member = 0; member < team.size; ++member) {
    copy_seldom(lanes, team.buffer_of(member, to), c.source, c.bytes);
  }
  return true;
}

ISOMEM_END_CORE
