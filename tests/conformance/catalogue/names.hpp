// Every call that a table can drive, written from the API's description and not from the library's
// own macros. The includer defines ENTRY(form, name, stem, op, variant, T, result, arguments) and
// expands one of the lists at the end. `c` is the Call, and `result` turns what comes back to bits.
#pragma once

#include "catalogue/types.hpp"

// clang-format off
#define HOST(prefix, stem, op, variant, T, result, arguments) \
  ENTRY(kHost, prefix##stem, #stem, op, variant, T, result, arguments)
#define STREAM(prefix, stem, op, variant, T, result, arguments) \
  ENTRY(kStream, nvshmemx_##stem##_on_stream, #stem, op, variant, T, result, WITH_STREAM arguments)
#define THREAD(prefix, stem, op, variant, T, result, arguments) \
  ENTRY(kThread, prefix##stem, #stem, op, variant, T, result, arguments)
#define WARP(prefix, stem, op, variant, T, result, arguments) \
  ENTRY(kWarp, nvshmemx_##stem##_warp, #stem, op, variant, T, result, arguments)
#define WARPGROUP(prefix, stem, op, variant, T, result, arguments) \
  ENTRY(kWarpgroup, nvshmemx_##stem##_warpgroup, #stem, op, variant, T, result, arguments)
#define BLOCK(prefix, stem, op, variant, T, result, arguments) \
  ENTRY(kBlock, nvshmemx_##stem##_block, #stem, op, variant, T, result, arguments)

#define NOTHING(call) ((call), uint64_t{0})
#define STATUS bits_of<int>
#define DEST(P) static_cast<P*>(c.dest)
#define SOURCE(P) static_cast<const P*>(c.source)
#define VALUE(T) from_bits<T>(c.value)
#define SIGNAL static_cast<uint64_t*>(c.signal)

// Remote access. T is the element, and P what the pointers point to.
#define CONTIGUOUS(F, put, get, T, P) \
  F(nvshmem_, put, kPut, kPlain, T, NOTHING, (DEST(P), SOURCE(P), c.count, c.pe)) \
  F(nvshmem_, get, kGet, kPlain, T, NOTHING, (DEST(P), SOURCE(P), c.count, c.pe)) \
  F(nvshmem_, put##_nbi, kPut, kNbi, T, NOTHING, (DEST(P), SOURCE(P), c.count, c.pe)) \
  F(nvshmem_, get##_nbi, kGet, kNbi, T, NOTHING, (DEST(P), SOURCE(P), c.count, c.pe)) \
  F(nvshmem_, put##_signal, kPutSignal, kPlain, T, NOTHING, \
    (DEST(P), SOURCE(P), c.count, SIGNAL, c.value, c.op, c.pe)) \
  F(nvshmem_, put##_signal_nbi, kPutSignal, kNbi, T, NOTHING, \
    (DEST(P), SOURCE(P), c.count, SIGNAL, c.value, c.op, c.pe))
#define STRIDED(F, iput, iget, T, P) \
  F(nvshmem_, iput, kPut, kStrided, T, NOTHING, \
    (DEST(P), SOURCE(P), c.dest_stride, c.source_stride, c.count, c.pe)) \
  F(nvshmem_, iget, kGet, kStrided, T, NOTHING, \
    (DEST(P), SOURCE(P), c.dest_stride, c.source_stride, c.count, c.pe))
#define MEM_RMA(F) CONTIGUOUS(F, putmem, getmem, Raw<1>, void)
#define SIZED_RMA(F, N) \
  CONTIGUOUS(F, put##N, get##N, Raw<N / 8>, void) STRIDED(F, iput##N, iget##N, Raw<N / 8>, void)
#define TYPED_RMA(F, t, T) \
  CONTIGUOUS(F, t##_put, t##_get, T, T) STRIDED(F, t##_iput, t##_iget, T, T)
#define SINGLE_RMA(F, t, T) \
  F(nvshmem_, t##_p, kPut, kSingle, T, NOTHING, (DEST(T), VALUE(T), c.pe)) \
  F(nvshmem_, t##_g, kGet, kSingle, T, bits_of<T>, (SOURCE(T), c.pe))

// The same on a queue pair. A fence or quiet has its `count` handles in `source`.
#define QP_COPY(F, stem, op, variant, T) \
  F(nvshmemx_, stem, op, variant, T, NOTHING, (DEST(T), SOURCE(T), c.count, c.pe, c.qp))
#define QP_SIGNALLED(F, stem, variant, T) \
  F(nvshmemx_, stem, kPutSignal, variant, T, NOTHING, \
    (DEST(T), SOURCE(T), c.count, SIGNAL, c.value, c.op, c.pe, c.qp))
#define QP_RMA(F, t, T) \
  QP_COPY(F, qp_##t##_put, kPut, kPlain, T) QP_COPY(F, qp_##t##_put_nbi, kPut, kNbi, T) \
  QP_COPY(F, qp_##t##_get, kGet, kPlain, T) QP_COPY(F, qp_##t##_get_nbi, kGet, kNbi, T) \
  QP_SIGNALLED(F, qp_##t##_put_signal, kPlain, T) QP_SIGNALLED(F, qp_##t##_put_signal_nbi, kNbi, T)
#define QP_SINGLE_RMA(F, t, T) \
  F(nvshmemx_, qp_##t##_p, kPut, kSingle, T, NOTHING, (DEST(T), VALUE(T), c.pe, c.qp)) \
  F(nvshmemx_, qp_##t##_g, kGet, kSingle, T, bits_of<T>, (SOURCE(T), c.pe, c.qp))
#define HANDLES static_cast<nvshmemx_qp_handle_t*>(c.source), static_cast<int>(c.count)
#define QP_ORDERING(F) \
  F(nvshmemx_, qp_fence, kFence, kPlain, Raw<1>, NOTHING, (c.pe, HANDLES)) \
  F(nvshmemx_, qp_quiet, kQuiet, kPlain, Raw<1>, NOTHING, (c.pe, HANDLES))
#define GROUP_ORDERING(F) QP_ORDERING(F) \
  F(nvshmemx_, fence, kFence, kPlain, Raw<1>, NOTHING, ()) \
  F(nvshmemx_, quiet, kQuiet, kPlain, Raw<1>, NOTHING, ())
#define KERNEL_ORDERING QP_ORDERING(THREAD) GROUP_ORDERING(WARP) GROUP_ORDERING(BLOCK)
#define QP_NAMES RMA_TYPES(QP_RMA, THREAD) RMA_TYPES(QP_RMA, WARP) RMA_TYPES(QP_RMA, BLOCK) \
  RMA_TYPES(QP_SINGLE_RMA, THREAD) \
  THREAD(nvshmemx_, qp_signal_op, kSignal, kPlain, uint64_t, NOTHING, \
    (SIGNAL, c.value, c.op, c.pe, c.qp))

// Atomics.
#define UPDATE(F, prefix, t, T, name, variant) \
  F(prefix, t##_atomic##name, kAtomic, variant, T, NOTHING, (DEST(T), VALUE(T), c.pe)) \
  F(prefix, t##_atomic_fetch##name, kFetchAtomic, variant, T, bits_of<T>, (DEST(T), VALUE(T), c.pe))
#define EXT_ATOMICS(F, t, T) \
  F(nvshmem_, t##_atomic_fetch, kFetchAtomic, kPlain, T, bits_of<T>, (DEST(const T), c.pe)) \
  F(nvshmem_, t##_atomic_set, kAtomic, kSet, T, NOTHING, (DEST(T), VALUE(T), c.pe)) \
  F(nvshmem_, t##_atomic_swap, kFetchAtomic, kSet, T, bits_of<T>, (DEST(T), VALUE(T), c.pe))
#define STD_ATOMICS(F, t, T) \
  UPDATE(F, nvshmem_, t, T, _add, kSum) \
  F(nvshmem_, t##_atomic_inc, kAtomic, kIncrement, T, NOTHING, (DEST(T), c.pe)) \
  F(nvshmem_, t##_atomic_fetch_inc, kFetchAtomic, kIncrement, T, bits_of<T>, (DEST(T), c.pe)) \
  F(nvshmem_, t##_atomic_compare_swap, kFetchAtomic, kCompareSwap, T, bits_of<T>, \
    (DEST(T), from_bits<T>(c.compare), VALUE(T), c.pe))
#define BIT_ATOMICS(F, t, T) \
  UPDATE(F, nvshmem_, t, T, _and, kAnd) UPDATE(F, nvshmem_, t, T, _or, kOr) \
  UPDATE(F, nvshmem_, t, T, _xor, kXor)
#define FLOAT_ATOMICS(F, t, T) UPDATE(F, nvshmemx_, t, T, _add, kSum)

// Waits and tests. The variables are `dest`, and a vector's values `source`.
#define MASK static_cast<const int*>(c.mask)
#define WATCH_ONE_AND_ALL(F, verb, op, T, result) \
  F(nvshmem_, verb, op, kSingle, T, result, (DEST(T), c.cmp, VALUE(T))) \
  F(nvshmem_, verb##_all, op, kAll, T, result, (DEST(T), c.count, MASK, c.cmp, VALUE(T))) \
  F(nvshmem_, verb##_all_vector, op, kAllVector, T, result, \
    (DEST(T), c.count, MASK, c.cmp, static_cast<T*>(c.source)))
#define WATCH_ANY_AND_SOME(F, verb, op, T) \
  F(nvshmem_, verb##_any, op, kAny, T, bits_of<size_t>, (DEST(T), c.count, MASK, c.cmp, VALUE(T))) \
  F(nvshmem_, verb##_any_vector, op, kAnyVector, T, bits_of<size_t>, \
    (DEST(T), c.count, MASK, c.cmp, static_cast<T*>(c.source))) \
  F(nvshmem_, verb##_some, op, kSome, T, bits_of<size_t>, \
    (DEST(T), c.count, static_cast<size_t*>(c.indices), MASK, c.cmp, VALUE(T))) \
  F(nvshmem_, verb##_some_vector, op, kSomeVector, T, bits_of<size_t>, \
    (DEST(T), c.count, static_cast<size_t*>(c.indices), MASK, c.cmp, static_cast<T*>(c.source)))
#define STREAM_WAITS(F, t, T) WATCH_ONE_AND_ALL(F, t##_wait_until, kWait, T, NOTHING)
#define WAITS(F, t, T) \
  STREAM_WAITS(F, t, T) WATCH_ANY_AND_SOME(F, t##_wait_until, kWait, T) \
  WATCH_ONE_AND_ALL(F, t##_test, kTest, T, STATUS) WATCH_ANY_AND_SOME(F, t##_test, kTest, T)

// Signals and ordering.
#define SIGNALS(F, wait_result) \
  F(nvshmemx_, signal_op, kSignal, kPlain, uint64_t, NOTHING, (SIGNAL, c.value, c.op, c.pe)) \
  F(nvshmem_, signal_wait_until, kSignalWait, kPlain, uint64_t, wait_result, \
    (SIGNAL, c.cmp, c.value)) \
  F(nvshmem_, quiet, kQuiet, kPlain, Raw<1>, NOTHING, ())
#define TEAM_BARRIER(F) F(nvshmem_, barrier, kBarrier, kPlain, Raw<1>, STATUS, (c.team))
#define BARRIERS(F) TEAM_BARRIER(F) \
  F(nvshmem_, team_sync, kSync, kPlain, Raw<1>, STATUS, (c.team)) \
  F(nvshmem_, barrier_all, kBarrier, kAll, Raw<1>, NOTHING, ()) \
  F(nvshmem_, sync_all, kSync, kAll, Raw<1>, NOTHING, ()) \
  F(nvshmemx_, flush, kFlush, kPlain, Raw<1>, NOTHING, ())

// Collectives. The root is `pe`.
#define UNROOTED(F, prefix, stem, op, variant, T, P) \
  F(prefix, stem, op, variant, T, STATUS, (c.team, DEST(P), SOURCE(P), c.count))
#define ROOTED(F, prefix, stem, op, T, P) \
  F(prefix, stem, op, kPlain, T, STATUS, (c.team, DEST(P), SOURCE(P), c.count, c.pe))
#define MEM_COLLECTIVES(F) \
  ROOTED(F, nvshmem_, broadcastmem, kBroadcast, Raw<1>, void) \
  ROOTED(F, nvshmemx_, gathermem, kGather, Raw<1>, void) \
  ROOTED(F, nvshmemx_, scattermem, kScatter, Raw<1>, void) \
  UNROOTED(F, nvshmem_, fcollectmem, kFcollect, kPlain, Raw<1>, void) \
  UNROOTED(F, nvshmem_, alltoallmem, kAlltoall, kPlain, Raw<1>, void)
#define ALLTOALLS(F, t, T) \
  F(nvshmem_, t##_alltoalls, kAlltoall, kStrided, T, STATUS, \
    (c.team, DEST(T), SOURCE(T), c.dest_stride, c.source_stride, c.count))
#define TYPED_COLLECTIVES(F, t, T) ALLTOALLS(F, t, T) \
  ROOTED(F, nvshmem_, t##_broadcast, kBroadcast, T, T) \
  ROOTED(F, nvshmemx_, t##_gather, kGather, T, T) \
  ROOTED(F, nvshmemx_, t##_scatter, kScatter, T, T) \
  UNROOTED(F, nvshmem_, t##_fcollect, kFcollect, kPlain, T, T) \
  UNROOTED(F, nvshmem_, t##_alltoall, kAlltoall, kPlain, T, T)
#define REDUCTION(F, stem, variant, T) \
  UNROOTED(F, nvshmem_, stem##_reduce, kReduce, variant, T, T) \
  UNROOTED(F, nvshmem_, stem##_reducescatter, kReduceScatter, variant, T, T)
#define RESPELT_REDUCTION(F, stem, variant, T) \
  UNROOTED(F, nvshmemx_, stem##_reduce, kReduce, variant, T, T)
#define ARITHMETIC(X, F, t, T) \
  X(F, t##_sum, kSum, T) X(F, t##_prod, kProduct, T) X(F, t##_min, kMin, T) X(F, t##_max, kMax, T)
#define BITWISE(X, F, t, T) X(F, t##_and, kAnd, T) X(F, t##_or, kOr, T) X(F, t##_xor, kXor, T)
#define ARITHMETIC_REDUCTIONS(F, t, T) ARITHMETIC(REDUCTION, F, t, T)
#define BITWISE_REDUCTIONS(F, t, T) BITWISE(REDUCTION, F, t, T)
#define RESPELT_ARITHMETIC(F, t, T) ARITHMETIC(RESPELT_REDUCTION, F, t, T)
#define RESPELT_BITWISE(F, t, T) BITWISE(RESPELT_REDUCTION, F, t, T)

// What exists only for the host and for one thread, with no type in its name.
#define QUERY(F, prefix, stem, variant, result, arguments) \
  F(prefix, stem, kQuery, variant, Raw<1>, result, arguments)
#define SINGLE_THREAD_UNTYPED(F) SIGNALS(F, bits_of<uint64_t>) \
  F(nvshmem_, fence, kFence, kPlain, Raw<1>, NOTHING, ()) \
  F(nvshmem_, signal_fetch, kSignalFetch, kPlain, uint64_t, bits_of<uint64_t>, (SIGNAL)) \
  F(nvshmemx_, uint64_signal, kSignal, kSet, uint64_t, NOTHING, (SIGNAL, c.value, c.pe)) \
  F(nvshmem_, sync, kSync, kPlain, Raw<1>, STATUS, (NVSHMEM_TEAM{c.team})) \
  QUERY(F, nvshmem_, my_pe, kMyPe, STATUS, ()) \
  QUERY(F, nvshmem_, n_pes, kPeCount, STATUS, ()) \
  QUERY(F, nvshmem_, team_my_pe, kTeamRank, STATUS, (c.team)) \
  QUERY(F, nvshmem_, team_n_pes, kTeamSize, STATUS, (c.team)) \
  QUERY(F, nvshmem_, team_translate_pe, kTranslate, STATUS, (c.team, c.pe, c.other_team)) \
  QUERY(F, nvshmem_, ptr, kPointer, bits_of<void*>, (SOURCE(void), c.pe)) \
  QUERY(F, nvshmemx_, mc_ptr, kMulticastPointer, bits_of<void*>, (c.team, SOURCE(void))) \
  QUERY(F, nvshmem_, info_get_name, kName, NOTHING, (DEST(char))) \
  QUERY(F, nvshmem_, info_get_version, kVersion, NOTHING, (DEST(int), DEST(int) + 1)) \
  QUERY(F, nvshmemx_, vendor_get_version_info, kVendorVersion, NOTHING, \
    (DEST(int), DEST(int) + 1, DEST(int) + 2))

#define IN_ALL_FORMS(F) BARRIERS(F) \
  MEM_RMA(F) BIT_WIDTHS(SIZED_RMA, F) RMA_TYPES(TYPED_RMA, F) \
  MEM_COLLECTIVES(F) RMA_TYPES(TYPED_COLLECTIVES, F)
#define SOLO(F) SINGLE_THREAD_UNTYPED(F) RMA_TYPES(SINGLE_RMA, F) WAIT_TYPES(WAITS, F) \
  AMO_EXT_TYPES(EXT_ATOMICS, F) AMO_STD_TYPES(STD_ATOMICS, F) AMO_BIT_TYPES(BIT_ATOMICS, F) \
  AMO_FLOAT_TYPES(FLOAT_ATOMICS, F) ROOTED(F, nvshmemx_, broadcastmem, kBroadcast, Raw<1>, void)
#define REDUCTIONS(F) RED_TYPES(ARITHMETIC_REDUCTIONS, F) RED_BIT_TYPES(BITWISE_REDUCTIONS, F)
#define SOLO_REDUCTIONS(F) REDUCTIONS(F) \
  RED_TYPES(RESPELT_ARITHMETIC, F) RED_BIT_TYPES(RESPELT_BITWISE, F)

#define HOST_NAMES IN_ALL_FORMS(HOST) SOLO(HOST) SOLO_REDUCTIONS(HOST) \
  IN_ALL_FORMS(STREAM) SIGNALS(STREAM, NOTHING) RMA_TYPES(SINGLE_RMA, STREAM) \
  WAIT_TYPES(STREAM_WAITS, STREAM) REDUCTIONS(STREAM)
// The device's reductions are listed apart, because each type and operator is slow to compile.
#define DEVICE_NAMES IN_ALL_FORMS(THREAD) SOLO(THREAD) IN_ALL_FORMS(WARP) IN_ALL_FORMS(BLOCK) \
  TEAM_BARRIER(WARPGROUP) KERNEL_ORDERING QP_NAMES \
  UNROOTED(BLOCK, nvshmemx_, double2_maxloc_reduce, kReduce, kMaxloc, Raw<16>, double2)
#define DEVICE_REDUCTIONS SOLO_REDUCTIONS(THREAD) REDUCTIONS(WARP) REDUCTIONS(BLOCK)
// clang-format on
