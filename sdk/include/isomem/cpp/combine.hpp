// The CPU's reduction loop for a program's own operator. Programs include isomem.hpp, not this
// file.
#pragma once

#include <isomem/cpp/types.hpp>

#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"  // Not every operator can be vectorised.
#endif

namespace isomem::detail {

template <class T, class Operator>
__attribute__((always_inline)) inline void combine_one(const Operator& op, void* out, const void* a,
                                                       const void* b, size_t at) {
  if constexpr (kIsPlain<T>) {
    static_cast<T*>(out)[at] = op(static_cast<const T*>(a)[at], static_cast<const T*>(b)[at]);
  } else {
    const T result = op(read_element<T>(static_cast<const char*>(a) + at * sizeof(T)),
                        read_element<T>(static_cast<const char*>(b) + at * sizeof(T)));
    memcpy(static_cast<char*>(out) + at * sizeof(T), &result, sizeof(T));
  }
}

template <class T, class Operator>
__attribute__((always_inline)) inline void combine_all(const void* erased, void* out, const void* a,
                                                       const void* b, size_t count) {
  // A local copy of the operator cannot alias the output, so its captures stay in registers.
  constexpr bool kCopies = std::is_trivially_copy_constructible_v<Operator>;
  const std::conditional_t<kCopies, Operator, const Operator&> op =
      *static_cast<const Operator*>(erased);
  constexpr size_t kBatch = 64;
  size_t at = 0;
  // If `out` is an input, the two overlap exactly, which is safe to vectorise. At -O2, GCC
  // vectorises only a loop that has no remainder and needs no run-time overlap test.
  for (; count - at >= kBatch; at += kBatch) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (size_t k = 0; k < kBatch; ++k) combine_one<T>(op, out, a, b, at + k);
  }
  for (; at < count; ++at) combine_one<T>(op, out, a, b, at);
}

template <class T, class Operator>
void combine_baseline(const void* op, void* out, const void* a, const void* b, size_t count) {
  combine_all<T, Operator>(op, out, a, b, count);
}

#ifdef __x86_64__
// FMA is left out, so that every CPU rounds the same way.
template <class T, class Operator>
__attribute__((target("avx2"))) void combine_avx2(const void* op, void* out, const void* a,
                                                  const void* b, size_t count) {
  combine_all<T, Operator>(op, out, a, b, count);
}
#endif

template <class T, class Operator>
decltype(isomem_reduction::combine) widest_combine() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return combine_avx2<T, Operator>;
#endif
  return combine_baseline<T, Operator>;
}

}  // namespace isomem::detail

#ifdef __clang__
#pragma clang diagnostic pop
#endif
