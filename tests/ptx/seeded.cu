// Kernels that test the checker of scopes. It must report just those whose names say so.
#include <cstdint>
#include <isomem/core/platform/platform.hpp>

#define KERNEL extern "C" __global__ void

namespace core = isomem::core;

KERNEL wrong_gpu_fence() { __threadfence(); }
KERNEL wrong_block_fence() { __threadfence_block(); }
KERNEL wrong_cluster_fence() { asm volatile("fence.acq_rel.cluster;"); }
KERNEL wrong_marked_fence() { asm volatile("fence.sc.gpu; // same GPU"); }
KERNEL wrong_unscoped_atomic(uint32_t* word) { atomicAdd(word, 1); }
KERNEL wrong_marked_block_atomic(uint32_t* word) {
  asm volatile("red.relaxed.cta.add.u32 [%0], 1; // same GPU" ::"l"(word));
}
KERNEL wrong_load(const uint32_t* flag) {
  asm volatile("{ .reg .u32 seen; ld.acquire.gpu.u32 seen, [%0]; }" ::"l"(flag));
}
KERNEL wrong_guarded_store(uint32_t* flag) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u64 p, %0, 0; @p st.release.gpu.u32 [%0], 1; }" ::"l"(flag));
}
KERNEL wrong_poll(const uint64_t* flag) {
  while ((core::load_data(flag) >> 32) != 7) __nanosleep(20);
}

KERNEL right_fences() {
  __threadfence_system();
  core::fence_seq_cst();
}
KERNEL right_atomics(uint32_t* word) {
  __shared__ uint32_t in_block;
  atomicAdd_system(word, atomicAdd(&in_block, 1));
  asm volatile("red.relaxed.gpu.add.u32 [%0], 1; // same GPU" ::"l"(word));
}
KERNEL right_polls(const uint64_t* flag, const volatile uint64_t* other) {
  while (core::load_acquire(flag) == 0) __nanosleep(20);
  while (*other == 0) __nanosleep(20);
}
KERNEL right_search(const uint64_t* data, uint64_t* length) {
  uint64_t at = 0;
  while (core::load_data(data + at) != 0) ++at;
  *length = at;
}
