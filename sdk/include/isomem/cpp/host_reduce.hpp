// Passes a host or stream reduction to the library. Programs include isomem.hpp, not this file.
#pragma once

#include <isomem/cpp/combine.hpp>
#include <isomem/cpp/reduction_id.hpp>

#if ISOMEM_CPP_KERNELS
#include <isomem/cpp/device_operator.cuh>
#endif

namespace isomem::detail {

enum Scatters : bool { kAllreduce, kReduceScatter };

constexpr isomem_stream stream_of(OnHost) { return nullptr; }
constexpr isomem_stream stream_of(OnStream on) { return on.stream; }

// Calls the C API's function for the form `on`, whose type is `On`.
#define ISOMEM_IN_FORM(now, queued, ...) \
  (std::is_same_v<On, OnHost> ? now(__VA_ARGS__) : queued(__VA_ARGS__, detail::stream_of(on)))

// The library has CPU and GPU code for the built-in operators, so any compiler can call them.
// clang-format off
#define ISOMEM_BUILT_IN(name, T, op, Operator) \
  template <class On> \
  int reduce_built_in(On on, Operator, bool scatters, nvshmem_team_t team, T* dest, const T* source, size_t count) { \
    return scatters ? ISOMEM_IN_FORM(nvshmem_##name##op##_reducescatter, nvshmemx_##name##op##_reducescatter_on_stream, team, dest, source, count) \
                    : ISOMEM_IN_FORM(nvshmem_##name##op##_reduce, nvshmemx_##name##op##_reduce_on_stream, team, dest, source, count); \
  }
#define ISOMEM_FOR_INTEGERS(...) \
  ISOMEM_BUILT_IN(int8, int8_t, __VA_ARGS__) ISOMEM_BUILT_IN(uint8, uint8_t, __VA_ARGS__) \
  ISOMEM_BUILT_IN(int16, int16_t, __VA_ARGS__) ISOMEM_BUILT_IN(uint16, uint16_t, __VA_ARGS__) \
  ISOMEM_BUILT_IN(int32, int32_t, __VA_ARGS__) ISOMEM_BUILT_IN(uint32, uint32_t, __VA_ARGS__) \
  ISOMEM_BUILT_IN(int64, int64_t, __VA_ARGS__) ISOMEM_BUILT_IN(uint64, uint64_t, __VA_ARGS__)
#define ISOMEM_FOR_NUMBERS(...) \
  ISOMEM_FOR_INTEGERS(__VA_ARGS__) \
  ISOMEM_FLOAT_ATOMIC_TYPES(ISOMEM_BUILT_IN, __VA_ARGS__) ISOMEM_BUILT_IN(bfloat16, isomem_bfloat16, __VA_ARGS__)

ISOMEM_FOR_NUMBERS(_sum, Sum)
ISOMEM_FOR_NUMBERS(_prod, Product)
ISOMEM_FOR_NUMBERS(_min, Minimum)
ISOMEM_FOR_NUMBERS(_max, Maximum)
ISOMEM_FOR_INTEGERS(_and, BitAnd)
ISOMEM_FOR_INTEGERS(_or, BitOr)
ISOMEM_FOR_INTEGERS(_xor, BitXor)

#undef ISOMEM_BUILT_IN
#undef ISOMEM_FOR_INTEGERS
#undef ISOMEM_FOR_NUMBERS

template <class T, class Signed, class Unsigned> using SignedLike = std::conditional_t<std::is_signed_v<T>, Signed, Unsigned>;

// Maps an integer type to the fixed-width type of the same size and sign, which the C API has.
template <class T, size_t = kIsInteger<T> ? sizeof(T) : 0> struct Named { using Type = T; };
template <class T> struct Named<T, 1> { using Type = SignedLike<T, int8_t, uint8_t>; };
template <class T> struct Named<T, 2> { using Type = SignedLike<T, int16_t, uint16_t>; };
template <class T> struct Named<T, 4> { using Type = SignedLike<T, int32_t, uint32_t>; };
template <class T> struct Named<T, 8> { using Type = SignedLike<T, int64_t, uint64_t>; };
// clang-format on

#if ISOMEM_CPP_KERNELS && defined(__NVCC__)
template <class Operator>
inline constexpr bool kIsDeviceLambda = __nv_is_extended_device_lambda_closure_type(Operator);
#else
template <class Operator>
inline constexpr bool kIsDeviceLambda = false;
#endif

inline namespace ISOMEM_CALLS_NAMESPACE {

// The result points to `op`, which must outlive it.
template <class T, bool kOnCpu, bool kOnGpu, class Operator>
isomem_reduction compile_for(const Operator& op) {
  isomem_reduction reduction{};
  reduction.size = sizeof reduction;
  reduction.element_bytes = element_bytes<T>();
  reduction.op = &op;
  reduction.id = kReductionId<T, Operator>;
  if constexpr (kOnCpu) reduction.combine = widest_combine<T, Operator>();
#if ISOMEM_CPP_KERNELS
  if constexpr (kOnGpu) {
    void (*const kernel)(isomem_collective_launch, Operator) = reduce_on_stream<T, Operator>;
    reduction.kernel = reinterpret_cast<const void*>(kernel);
  }
#endif
  return reduction;
}

// A function pointer is compiled only for the CPU, and a __device__ lambda only for the GPU.
template <class T, class Operator>
isomem_reduction compile(const Operator& op) {
  return compile_for<T, !kIsDeviceLambda<Operator>, std::is_class_v<Operator>>(op);
}
template <class T, class Operator>
isomem_reduction compile(const HostOnly<Operator>& wrapped) {
  return compile_for<T, /*kOnCpu=*/true, /*kOnGpu=*/false>(wrapped.op);
}
template <class T, class Operator>
isomem_reduction compile(const DeviceOnly<Operator>& wrapped) {
  return compile_for<T, /*kOnCpu=*/false, /*kOnGpu=*/true>(wrapped.op);
}

template <class On, class T, class Operator>
int reduce_from_host(On on, const char* name, bool scatters, nvshmem_team_t team, T* dest,
                     const T* source, size_t count, const Operator& op) {
  if constexpr (kIsBuiltIn<Operator>) {
    require_built_in<T, Operator>();
    using Element = typename Named<T>::Type;
    return reduce_built_in(on, op, scatters, team, reinterpret_cast<Element*>(dest),
                           reinterpret_cast<const Element*>(source), count);
  } else {
    isomem_reduction reduction = compile<T>(op);
    reduction.scatters = scatters ? 1 : 0;
    reduction.queued = std::is_same_v<On, OnStream> ? 1 : 0;
    reduction.stream = stream_of(on);
    return isomem_reduce(name, team, dest, source, count, &reduction);
  }
}

}  // namespace ISOMEM_CALLS_NAMESPACE
}  // namespace isomem::detail
