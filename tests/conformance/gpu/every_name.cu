// A kernel that can call every device function, but only a few of the reductions.
// clang-format off
#define SOME_REDUCTIONS(F) \
  REDUCTION(F, int8_max, kMax, int8_t) REDUCTION(F, ushort_xor, kXor, unsigned short) \
  REDUCTION(F, uint64_sum, kSum, uint64_t) REDUCTION(F, half_sum, kSum, Half)
#define NAMES DEVICE_NAMES SOME_REDUCTIONS(THREAD) SOME_REDUCTIONS(WARP) SOME_REDUCTIONS(BLOCK)
// clang-format on
#define TABLE every_name_table
#include "gpu/interpreter.cuh"

namespace conformance {

// The other reductions must at least be declared, which costs next to nothing to check.
#define ENTRY(form, name, stem, op, variant, T, result, arguments) \
  static_assert(std::is_same_v<decltype(name arguments), int>);
__device__ inline void check_declarations([[maybe_unused]] const Call& c) { DEVICE_REDUCTIONS }

}  // namespace conformance
