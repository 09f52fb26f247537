// The number by which PEs check that they reduce with the same operator and element type, when the
// operator is the program's own. Programs include isomem.hpp, not this file.
//
// It must be equal wherever the call may be equal, whichever compiler built the file, and in both
// of nvcc's passes. So it uses only a class's own name, without scopes or template arguments. All
// lambdas and function pointers get the same number: two branches of a program may well spell one
// operator twice.
#pragma once

#include <isomem/cpp/types.hpp>

namespace isomem::detail {

// `signature` ends like "[with T = ns::Name<int>]". Returns a hash of "Name", or zero if the type
// is a closure or has no name.
ISOMEM_HOST_DEVICE constexpr unsigned hash_class_name(const char* signature) {
  while (*signature != '=') ++signature;
  unsigned hash = 0;
  int depth = 0;
  for (const char* at = signature; at[1] != '\0'; ++at) {
    if (*at == '<' || *at == '(') {
      ++depth;
    } else if ((*at == '>' && at[-1] != '-') || *at == ')') {
      --depth;
    } else if (depth == 0) {
      // nvcc prints a closure as "lambda [](...)", or wraps it in a class named "__nv_...".
      if (*at == '[' || (at[0] == '_' && at[1] == 'n' && at[2] == 'v' && at[3] == '_')) return 0;
      hash = *at == ':' || *at == ' ' ? 0 : hash * 131 + static_cast<unsigned char>(*at);
    }
  }
  return hash;
}

template <class T>
ISOMEM_HOST_DEVICE constexpr unsigned type_id() {
  if constexpr (kIsOneOf<T, isomem_half, isomem_bfloat16>) {
    return std::is_same_v<T, isomem_half> ? 4 : 5;  // Their names depend on the headers in use.
  } else if constexpr (std::is_class_v<T>) {
    return hash_class_name(__PRETTY_FUNCTION__);
  } else {
    return std::is_floating_point_v<T> ? 3
           : std::is_signed_v<T>       ? 2
           : std::is_unsigned_v<T>     ? 1
                                       : 0;
  }
}

// 16 bits, shifted to where ISOMEM_FUNCTION has the root, which a reduction lacks.
template <class T, class Operator>
inline constexpr uint32_t kReductionId = ((type_id<Operator>() * 0x85ebca6bU + type_id<T>()) *
                                          0x9e3779b1U) >>
                                         16 << 8;

}  // namespace isomem::detail
