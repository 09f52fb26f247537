// The types that describe a tile, for the host and for kernels. They need CUDA's C++ library.
#pragma once

extern "C++" {  // A program may include this header inside extern "C".

#include <cuda/std/tuple>
#include <cuda/std/type_traits>

#ifdef __CUDACC__
#define ISOMEM_TENSOR_FN __host__ __device__ constexpr
#else
#define ISOMEM_TENSOR_FN constexpr
#endif

// An extent or a stride that is known at compile time.
template <int kValue>
struct ConstInt : cuda::std::integral_constant<int, kValue> {};

namespace nvshmemx {

// Each element is an integer or a ConstInt. Strides count elements.
template <class... Extents>
using shape = cuda::std::tuple<Extents...>;
template <class... Strides>
using stride = cuda::std::tuple<Strides...>;

template <class... Extents>
ISOMEM_TENSOR_FN shape<Extents...> make_shape(Extents... extents) {
  return shape<Extents...>(extents...);
}

template <class... Strides>
ISOMEM_TENSOR_FN stride<Strides...> make_stride(Strides... strides) {
  return stride<Strides...>(strides...);
}

template <class Shape, class Stride>
class Layout {
 public:
  ISOMEM_TENSOR_FN Layout(const Shape& extents = Shape(), const Stride& strides = Stride())
      : shape_(extents), stride_(strides) {}

  ISOMEM_TENSOR_FN const Shape& shape() const { return shape_; }
  ISOMEM_TENSOR_FN const Stride& stride() const { return stride_; }

 private:
  Shape shape_;
  Stride stride_;
};

template <class Shape, class Stride>
ISOMEM_TENSOR_FN Layout<Shape, Stride> make_layout(const Shape& extents, const Stride& strides) {
  return {extents, strides};
}

// A view of memory that it does not own. `data` is the tile's own first element.
template <class T, class TileLayout>
class Tensor {
 public:
  using value_type = T;
  using layout_type = TileLayout;

  ISOMEM_TENSOR_FN Tensor(T* first, const TileLayout& laid_out) : data_(first), layout_(laid_out) {}
  ISOMEM_TENSOR_FN Tensor(const TileLayout& laid_out) : data_(nullptr), layout_(laid_out) {}

  ISOMEM_TENSOR_FN T* data() const { return data_; }
  ISOMEM_TENSOR_FN const TileLayout& layout() const { return layout_; }
  ISOMEM_TENSOR_FN decltype(auto) shape() const { return layout_.shape(); }
  ISOMEM_TENSOR_FN decltype(auto) stride() const { return layout_.stride(); }

 private:
  T* data_;
  TileLayout layout_;
};

// Despite the names, no algorithm needs NVLS.
enum tile_coll_algo_t {
  NVLS_ONE_SHOT_PUSH_NBI = 0,
  NVLS_ONE_SHOT_PULL_NBI = 1,
  NVLS_TWO_SHOT_PUSH_NBI = 2,
  NVLS_TWO_SHOT_PULL_NBI = 3
};

enum tile_algo_t { PEER_PUSH_NBI = 0, PEER_PULL_NBI = 0, REMOTE_PUSH_NBI = 1, REMOTE_PULL_NBI = 1 };

}  // namespace nvshmemx

#undef ISOMEM_TENSOR_FN
}
