// Kernels whose PTX find-multimem checks. Each name says which multimem instructions it must
// contain.
#include <nvshmem.h>

extern "C" {

__global__ void loads_and_stores(nvshmem_team_t team, float* dest, const float* source, size_t n) {
  nvshmemx_float_sum_reduce_block(team, dest, source, n);
}

__global__ void loads(nvshmem_team_t team, int* dest, const int* source, size_t n) {
  nvshmemx_int_max_reducescatter_block(team, dest, source, n);
}

__global__ void stores_from_root(nvshmem_team_t team, void* dest, const void* source, size_t n) {
  nvshmemx_broadcastmem_block(team, dest, source, n, 0);
}

__global__ void stores_own_slice(nvshmem_team_t team, void* dest, const void* source, size_t n) {
  nvshmemx_fcollectmem_block(team, dest, source, n);
}
}
