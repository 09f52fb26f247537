#include "reduction.hpp"

#include "modules.hpp"

namespace isomem::sdk {
namespace {

using Combine = decltype(core::ArrayReducer::combine);

// An output that is an input is so element for element, which vectors do not mind.
#ifdef __clang__
#define ISOMEM_INDEPENDENT_STEPS _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define ISOMEM_INDEPENDENT_STEPS _Pragma("GCC ivdep")
#endif

#define ISOMEM_COMBINE_LOOP(name, attributes)                                                \
  template <class Operator, class T>                                                         \
  attributes void name(const void*, void* out, const void* a, const void* b, size_t count) { \
    ISOMEM_INDEPENDENT_STEPS                                                                 \
    for (size_t at = 0; at < count; ++at) {                                                  \
      static_cast<T*>(out)[at] =                                                             \
          Operator()(static_cast<const T*>(a)[at], static_cast<const T*>(b)[at]);            \
    }                                                                                        \
  }

ISOMEM_COMBINE_LOOP(combine_baseline, )
#ifdef __x86_64__
ISOMEM_COMBINE_LOOP(combine_avx2, [[gnu::target("avx2")]])
ISOMEM_COMBINE_LOOP(combine_avx512, [[gnu::target("avx512f,avx512bw,avx512vl,avx512dq")]])
#endif

template <class Operator, class T>
Combine widest_combine() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    return combine_avx512<Operator, T>;
  }
  if (__builtin_cpu_supports("avx2")) return combine_avx2<Operator, T>;
#endif
  return combine_baseline<Operator, T>;
}

}  // namespace

Reduction built_in_reduction(BuiltIn which) {
#define ISOMEM_ROW(Operator, T) {widest_combine<core::Operator, T>(), nullptr, sizeof(T)},
  static const core::ArrayReducer reducers[] = {ISOMEM_BUILT_IN_REDUCTIONS(ISOMEM_ROW)};
#undef ISOMEM_ROW
  return {reducers[static_cast<size_t>(which)], true, which, nullptr};
}

void* Reduction::kernel(Gpu& gpu) const {
  if (is_built_in) return gpu.function_of(Kernel::kReduce);
  if (own_kernel == nullptr) {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "the operator must run on the GPU here, and was compiled only for the "
                         "CPU; compile the call with nvcc");
  }
  void* function = nullptr;
  gpu.beside_captures([&] { function = find_kernel(own_kernel); });
  return function;
}

}  // namespace isomem::sdk
