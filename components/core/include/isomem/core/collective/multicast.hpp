// The data movement of the direct algorithm with NVLink multicast (NVLS). A store to a team's
// multicast address reaches every member's copy. A load from it reduces all copies in the switch.
#pragma once

#include <isomem/core/collective/arguments.hpp>
#include <isomem/core/collective/multimem.hpp>
#include <isomem/core/collective/reducer.hpp>

// These give Multimem's cases, store_to_all, fence_aliases and ISOMEM_HAS_MULTIMEM.
#if ISOMEM_ON_GPU
#include <isomem/core/collective/multimem_gpu.cuh>
#elif defined(ISOMEM_MULTIMEM_MODEL)
#include ISOMEM_MULTIMEM_MODEL
#endif

ISOMEM_BEGIN_CORE

// Whether the range is bound to the multicast objects. The team must have a multicast offset.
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

// A range of aligned vectors. At least one of the two addresses is a multicast address.
struct MulticastRun {
  char* to;
  const char* from;
  size_t bytes;
  bool to_all;
};

// Returns true if the reducer has a multimem instruction, and then has done the reduction.
template <class Reducer>
ISOMEM_FN bool fold_by_multicast(const Reducer&, Lanes, const MulticastRun&) {
  return false;
}

#ifdef ISOMEM_HAS_MULTIMEM

// A multicast address is an alias of the members' own addresses. The handshakes order accesses
// through the two only if a fence.proxy.alias lies between them.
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

// Reduces as much of this member's slice as the switch can, from the front, and returns how many
// bytes that was. The slices are disjoint, so members need not all make the same choice.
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

// Does a broadcast or an fcollect by multicast if it can, and returns whether it did. All members
// of a broadcast must make the same choice, so the choice depends neither on the root's source nor
// on the architecture that this file is compiled for.
ISOMEM_FN bool copy_by_multicast(const isomem_state& state, Lanes lanes, const Team& team,
                                 const Collective& c) {
  if (c.kind != Kind::kBroadcast && c.kind != Kind::kFcollect) return false;
  char* to = c.dest + (c.kind == Kind::kFcollect ? team.rank * c.bytes : 0);
  if ((address_of(to) | c.bytes) % sizeof(Vector) != 0 || !is_bound(state, to, c.bytes)) {
    return false;
  }
  if (!c.sends(team.rank)) return true;
#ifdef ISOMEM_HAS_MULTIMEM
  if (address_of(c.source) % sizeof(Vector) == 0) {
    constexpr bool kToAll = true;
    move_units<Vector>(lanes, {to + team.multicast_offset, c.source, c.bytes, kToAll},
                       [](const Vector* from) { return load_data(from); });
    return true;
  }
#endif
  if (c.kind == Kind::kFcollect) return false;
  ISOMEM_NO_UNROLL
  for (int member = 0; member < team.size; ++member) {
    copy_out_of_line(lanes, team.buffer_of(member, to), c.source, c.bytes);
  }
  return true;
}

ISOMEM_END_CORE
