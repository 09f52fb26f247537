// The multimem instructions. See multicast.hpp, which is the file to include.
#pragma once

#include <isomem/core/collective/multimem.hpp>

#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
#define ISOMEM_HAS_MULTIMEM 1

ISOMEM_BEGIN_CORE

struct alignas(16) FourWords {
  uint32_t x, y, z, w;
};

ISOMEM_FN void fence_aliases() { asm volatile("fence.proxy.alias;" ::: "memory"); }

// Only floats have a vector form. A store does no arithmetic, so it serves any data.
ISOMEM_FN void store_to_all(Vector* to, Vector value) {
  const auto words = bit_cast<FourWords>(value);
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to),
               "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
               : "memory");
}
ISOMEM_FN void store_to_all(uint64_t* to, uint64_t value) {
  asm volatile("multimem.st.relaxed.sys.global.b64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
}
ISOMEM_FN void store_to_all(uint32_t* to, uint32_t value) {
  asm volatile("multimem.st.relaxed.sys.global.b32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

#define ISOMEM_MULTIMEM(T, Operator, Word, constraint, operation)                  \
  struct Multimem<T, Operator> {                                                   \
    using Unit = Word;                                                             \
    ISOMEM_FN Unit operator()(const Unit* from) const {                            \
      Unit total;                                                                  \
      asm volatile("multimem.ld_reduce.relaxed.sys.global." operation " %0, [%1];" \
                   : constraint(total)                                             \
                   : "l"(from)                                                     \
                   : "memory");                                                    \
      return total;                                                                \
    }                                                                              \
  }

#define ISOMEM_MULTIMEM_VECTOR_SUM(T, form)                                                     \
  struct Multimem<T, Sum> {                                                                     \
    using Unit = Vector;                                                                        \
    ISOMEM_FN Unit operator()(const Unit* from) const {                                         \
      FourWords total;                                                                          \
      asm volatile("multimem.ld_reduce.relaxed.sys.global.add." form " {%0, %1, %2, %3}, [%4];" \
                   : "=r"(total.x), "=r"(total.y), "=r"(total.z), "=r"(total.w)                 \
                   : "l"(from)                                                                  \
                   : "memory");                                                                 \
      return bit_cast<Vector>(total);                                                           \
    }                                                                                           \
  }

// The minimum and maximum of 16-bit floats are left out: they would treat NaN unlike Minimum.
// clang-format off
template <> ISOMEM_MULTIMEM_VECTOR_SUM(float, "v4.f32");
template <> ISOMEM_MULTIMEM_VECTOR_SUM(Half, "acc::f32.v4.f16x2");
template <> ISOMEM_MULTIMEM_VECTOR_SUM(BFloat16, "acc::f32.v4.bf16x2");
template <> ISOMEM_MULTIMEM(double, Sum, uint64_t, "=l", "add.f64");
template <> ISOMEM_MULTIMEM(uint32_t, Sum, uint32_t, "=r", "add.u32");
template <> ISOMEM_MULTIMEM(uint64_t, Sum, uint64_t, "=l", "add.u64");
template <> ISOMEM_MULTIMEM(int32_t, Minimum, uint32_t, "=r", "min.s32");
template <> ISOMEM_MULTIMEM(int32_t, Maximum, uint32_t, "=r", "max.s32");
template <> ISOMEM_MULTIMEM(uint32_t, Minimum, uint32_t, "=r", "min.u32");
template <> ISOMEM_MULTIMEM(uint32_t, Maximum, uint32_t, "=r", "max.u32");
template <> ISOMEM_MULTIMEM(int64_t, Minimum, uint64_t, "=l", "min.s64");
template <> ISOMEM_MULTIMEM(int64_t, Maximum, uint64_t, "=l", "max.s64");
template <> ISOMEM_MULTIMEM(uint64_t, Minimum, uint64_t, "=l", "min.u64");
template <> ISOMEM_MULTIMEM(uint64_t, Maximum, uint64_t, "=l", "max.u64");
template <class T> ISOMEM_MULTIMEM(T, BitAnd, uint64_t, "=l", "and.b64");
template <class T> ISOMEM_MULTIMEM(T, BitOr, uint64_t, "=l", "or.b64");
template <class T> ISOMEM_MULTIMEM(T, BitXor, uint64_t, "=l", "xor.b64");
// clang-format on

#undef ISOMEM_MULTIMEM
#undef ISOMEM_MULTIMEM_VECTOR_SUM

ISOMEM_END_CORE

#endif
