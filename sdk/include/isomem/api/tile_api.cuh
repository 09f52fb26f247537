// The implementation of the tile calls. It erases the tensors' types, so that only the innermost
// loops are instantiated for each type. Programs include nvshmemx_tile_api.hpp, not this file.
#pragma once

#include <cpp_api/nvshmem_tensor.hpp>
#include <isomem/api/device_api.cuh>
#include <isomem/core/tile/reduce.hpp>
#include <isomem/core/tile/transfer.hpp>

ISOMEM_BEGIN_API

// clang-format off
template <class T> struct TileElement { using Type = void; };
template <> struct TileElement<float> { using Type = float; };
template <> struct TileElement<isomem_half> { using Type = core::Half; };
template <> struct TileElement<isomem_bfloat16> { using Type = core::BFloat16; };
#ifdef CUTLASS_ENABLED
template <> struct TileElement<cutlass::half_t> { using Type = core::Half; };
template <> struct TileElement<cutlass::bfloat16_t> { using Type = core::BFloat16; };
#endif
// clang-format on

// The number of elements of a tuple. For "no coordinates", programs pass either an empty tuple or
// an empty struct of their own.
template <class Tuple, class = void>
struct Dimensions : cuda::std::integral_constant<int, 0> {
  static_assert(cuda::std::is_empty<Tuple>::value, "expected a tuple or an empty struct");
};
template <class Tuple>
struct Dimensions<Tuple, cuda::std::void_t<decltype(cuda::std::tuple_size<Tuple>::value)>>
    : cuda::std::tuple_size<Tuple> {};

template <class Tuple>
inline constexpr int kDimensionsOf = Dimensions<cuda::std::decay_t<Tuple>>::value;

// Returns an element of a tuple, or `absent` if the tuple is shorter. Huge values are clamped, so
// that the difference of two cannot overflow and stays below kNoLimit.
template <int kIndex, class Tuple>
ISOMEM_FN int64_t tile_number([[maybe_unused]] const Tuple& tuple,
                              [[maybe_unused]] int64_t absent) {
  if constexpr (kIndex < kDimensionsOf<Tuple>) {
    constexpr int64_t kMax = core::kNoLimit / 4;
    const auto value = +cuda::std::get<kIndex>(tuple);
    static_assert(cuda::std::is_integral<decltype(value)>::value,
                  "extents, strides and coordinates must be integers or ConstInt");
    if (value > 0) return static_cast<int64_t>(core::smaller<uint64_t>(value, kMax));
    return static_cast<int64_t>(value) < -kMax ? -kMax : static_cast<int64_t>(value);
  } else {
    return absent;
  }
}

template <class Tensor>
ISOMEM_FN core::Tile tile_of(const Tensor& tensor) {
  constexpr int kDimensions = kDimensionsOf<decltype(tensor.shape())>;
  static_assert(kDimensions == 1 || kDimensions == 2, "a tile has one or two dimensions");
  static_assert(kDimensions == kDimensionsOf<decltype(tensor.stride())>,
                "a tile needs one stride for each extent");
  return {const_cast<char*>(reinterpret_cast<const char*>(tensor.data())),
          {tile_number<0>(tensor.shape(), 1), tile_number<1>(tensor.shape(), 1)},
          {tile_number<0>(tensor.stride(), 1), tile_number<1>(tensor.stride(), 1)}};
}

template <class Source, class Dest, class Coordinates>
ISOMEM_FN core::TileArguments tile_arguments(const Source& source, const Dest& dest,
                                             const Coordinates& start, const Coordinates& boundary,
                                             uint64_t flag) {
  using T = typename Dest::value_type;
  static_assert(
      cuda::std::is_same<cuda::std::remove_const_t<typename Source::value_type>, T>::value,
      "src and dst must have one element type, and dst's may not be const");
  static_assert(kDimensionsOf<Coordinates> == 0 ||
                    kDimensionsOf<Coordinates> == kDimensionsOf<decltype(source.shape())>,
                "start_coord and boundary must be empty, or have a value for each dimension");
  return {tile_of(source),
          tile_of(dest),
          {tile_number<0>(boundary, core::kNoLimit) - tile_number<0>(start, 0),
           tile_number<1>(boundary, core::kNoLimit) - tile_number<1>(start, 0)},
          flag,
          sizeof(T)};
}

enum TileDistribution : bool { kBroadcast, kAllgather };

template <class Group>
struct TileApi {
  using Algorithm = nvshmemx::tile_coll_algo_t;
  const char* name;

  ISOMEM_FN core::Call call() const { return {isomem_device_root.state, name}; }

  // The PEER algorithms are blocking, because programs rely on their being complete on return, as
  // they are for a mapped peer.
  ISOMEM_LARGE_FN int transfer(const core::TileArguments& given, int pe, bool is_put,
                               nvshmemx::tile_algo_t algorithm) const {
    return core::transfer_tile(call(), Group{}, given, pe, is_put,
                               algorithm == nvshmemx::PEER_PUSH_NBI);
  }

  template <Algorithm kAlgorithm>
  ISOMEM_FN int distribute(int team, const core::TileArguments& given, bool gathers) const {
    static_assert(kAlgorithm == nvshmemx::NVLS_ONE_SHOT_PUSH_NBI,
                  "tile_allgather and tile_broadcast take NVLS_ONE_SHOT_PUSH_NBI");
    return distribute_bytes(team, given, gathers);
  }

  template <Algorithm kAlgorithm, class Dest, class Operator>
  ISOMEM_FN int reduce(int team, const core::TileArguments& given) const {
    static_assert(kAlgorithm == nvshmemx::NVLS_ONE_SHOT_PULL_NBI,
                  "a tile reduction with no root takes NVLS_ONE_SHOT_PULL_NBI");
    return reduce_as<Dest, Operator>(team, given, core::TileReduction::kAll, 0);
  }

  template <Algorithm kAlgorithm, class Dest, class Operator>
  ISOMEM_FN int reduce(int team, const core::TileArguments& given, int root) const {
    constexpr bool kPushes = kAlgorithm == nvshmemx::NVLS_TWO_SHOT_PUSH_NBI;
    static_assert(kPushes || kAlgorithm == nvshmemx::NVLS_ONE_SHOT_PULL_NBI,
                  "a tile reduction takes NVLS_ONE_SHOT_PULL_NBI or NVLS_TWO_SHOT_PUSH_NBI");
    return reduce_as<Dest, Operator>(
        team, given, kPushes ? core::TileReduction::kTwoShot : core::TileReduction::kAll, root);
  }

  template <Algorithm kAlgorithm, class Dest, class Operator>
  ISOMEM_FN int rooted_reduce(int team, const core::TileArguments& given, int root) const {
    static_assert(kAlgorithm == nvshmemx::NVLS_ONE_SHOT_PULL_NBI,
                  "a rooted tile reduction takes NVLS_ONE_SHOT_PULL_NBI");
    return reduce_as<Dest, Operator>(team, given, core::TileReduction::kRooted, root);
  }

  template <Algorithm kAlgorithm>
  ISOMEM_FN int wait(int team, uint64_t flag) const {
    static_assert(kAlgorithm != nvshmemx::NVLS_TWO_SHOT_PULL_NBI,
                  "no tile call takes NVLS_TWO_SHOT_PULL_NBI");
    return core::await_tiles(call(), Group{}, team, flag,
                             kAlgorithm != nvshmemx::NVLS_ONE_SHOT_PULL_NBI);
  }

  ISOMEM_LARGE_FN int distribute_bytes(int team, const core::TileArguments& given,
                                       bool gathers) const {
    return core::distribute_tile(call(), Group{}, team, given, gathers);
  }

  template <class Dest, class Operator>
  ISOMEM_FN int reduce_as(int team, const core::TileArguments& given, core::TileReduction kind,
                          int root) const {
    using T = typename TileElement<typename Dest::value_type>::Type;
    static_assert(!cuda::std::is_void<T>::value,
                  "tile reductions take float, half and bfloat16, and with CUTLASS_ENABLED "
                  "cutlass::half_t and cutlass::bfloat16_t");
    return reduce_elements<T, Operator>(team, given, kind, root);
  }

  template <class T, class Operator>
  ISOMEM_LARGE_FN int reduce_elements(int team, const core::TileArguments& given,
                                      core::TileReduction kind, int root) const {
    return core::reduce_tile<T, Operator>(call(), Group{}, team, given, kind, root);
  }
};

ISOMEM_END_API
