// Compiled for the host, and by nvcc for the GPU.
#include <cstddef>

#define SIZE(type, bytes) static_assert(sizeof(struct type) == (bytes), #type " is frozen");
#define FIELD(type, field, offset) \
  static_assert(offsetof(struct type, field) == (offset), #type "::" #field " is frozen");

#include "baselines/layouts.inc"
