// Lets a test see every access that the algorithms make to users' data. The build puts this before
// every file, since the specialisations must come before their first use.
#pragma once

#include <isomem/core/platform/platform.hpp>

ISOMEM_BEGIN_CORE

struct Tracer {
  virtual ~Tracer() = default;
  virtual void access(const void* address, size_t bytes, bool writes) = 0;
};
inline thread_local Tracer* tracer = nullptr;

#define ISOMEM_TRACE(Word)                                                           \
  template <>                                                                        \
  inline Word load_data(const Word* from) {                                          \
    if (tracer != nullptr) tracer->access(from, sizeof(Word), false);                \
    Word value;                                                                      \
    copy_object(&value, __builtin_assume_aligned(from, sizeof value), sizeof value); \
    return value;                                                                    \
  }                                                                                  \
  template <>                                                                        \
  inline void store_data(Word* to, Word value) {                                     \
    if (tracer != nullptr) tracer->access(to, sizeof(Word), true);                   \
    copy_object(__builtin_assume_aligned(to, sizeof value), &value, sizeof value);   \
  }

ISOMEM_TRACE(uint8_t)
ISOMEM_TRACE(uint16_t)
ISOMEM_TRACE(uint32_t)
ISOMEM_TRACE(uint64_t)
ISOMEM_TRACE(Vector)

#undef ISOMEM_TRACE

ISOMEM_END_CORE
