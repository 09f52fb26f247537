// Lists and numbers the pairs of operator and element type that the library has code for.
#pragma once

#include <isomem/core/collective/operators.hpp>

// clang-format off
#define ISOMEM_UNSIGNED_ELEMENTS(X, Op) X(Op, uint8_t) X(Op, uint16_t) X(Op, uint32_t) X(Op, uint64_t)
#define ISOMEM_SIGNED_ELEMENTS(X, Op) X(Op, int8_t) X(Op, int16_t) X(Op, int32_t) X(Op, int64_t)
#define ISOMEM_FLOAT_ELEMENTS(X, Op) X(Op, Half) X(Op, BFloat16) X(Op, float) X(Op, double)
#define ISOMEM_ARITHMETIC(X, Op) ISOMEM_UNSIGNED_ELEMENTS(X, Op) ISOMEM_FLOAT_ELEMENTS(X, Op)
#define ISOMEM_ORDERING(X, Op) ISOMEM_ARITHMETIC(X, Op) ISOMEM_SIGNED_ELEMENTS(X, Op)

// Calls X(Operator, Element), with names from isomem::core.
#define ISOMEM_BUILT_IN_REDUCTIONS(X) \
  ISOMEM_ARITHMETIC(X, Sum) ISOMEM_ARITHMETIC(X, Product) \
  ISOMEM_ORDERING(X, Minimum) ISOMEM_ORDERING(X, Maximum) \
  ISOMEM_UNSIGNED_ELEMENTS(X, BitAnd) ISOMEM_UNSIGNED_ELEMENTS(X, BitOr) ISOMEM_UNSIGNED_ELEMENTS(X, BitXor)
// clang-format on

namespace isomem::sdk {

using core::BFloat16;
using core::Half;

enum class BuiltIn : uint32_t {
#define ISOMEM_NAME(Operator, T) k##Operator##_##T,
  ISOMEM_BUILT_IN_REDUCTIONS(ISOMEM_NAME)
#undef ISOMEM_NAME
};

template <class Operator, class T>
struct BuiltInFor;

#define ISOMEM_NUMBER(Operator, T)                                \
  template <>                                                     \
  struct BuiltInFor<core::Operator, T> {                          \
    static constexpr BuiltIn kValue = BuiltIn::k##Operator##_##T; \
  };
ISOMEM_BUILT_IN_REDUCTIONS(ISOMEM_NUMBER)
#undef ISOMEM_NUMBER

}  // namespace isomem::sdk
