// Kernels shaped like those of real programs, for `footprint` to count their registers and stack.
#include <nvshmem.h>
#include <nvshmemx.h>

// A stencil, launched with 1024 threads: above 32 registers, half as many blocks are resident.
extern "C" __global__ void stencil_with_p(float* next, const float* now, int width, int up) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x,
            y = blockIdx.y * blockDim.y + threadIdx.y + 1;
  const int at = y * width + x;
  const float value = 0.25F * (now[at - 1] + now[at + 1] + now[at - width] + now[at + width]);
  next[at] = value;
  if (y == 1) nvshmem_float_p(next + x, value, up);
}

extern "C" __global__ void stencil_with_block_put(float* next, const float* now, int width,
                                                  int up) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x,
            y = blockIdx.y * blockDim.y + threadIdx.y + 1;
  const int at = y * width + x;
  const float value = 0.25F * (now[at - 1] + now[at + 1] + now[at - width] + now[at + width]);
  next[at] = value;
  if (blockIdx.y == 0) nvshmemx_float_put_nbi_block(next, next + width, width, up);
  if (blockIdx.y == gridDim.y - 1)
    nvshmemx_float_put_nbi_block(next + 2 * width, next + width, width, up + 2);
  next[at + width] += value - now[at];
}

// Tokens to experts. Its launch bounds let the compiler be lavish; above 64 only one block is
// resident.
extern "C" __global__ void __launch_bounds__(512, 1)
    send_tokens(char* inbox, char* outbox, const int4* tokens, const int* routes, uint64_t* arrived,
                int count, int fan_out, size_t bytes) {
  for (int token = blockIdx.x; token < count; token += gridDim.x) {
    char* const staged = outbox + token * bytes;
    for (size_t i = threadIdx.x; i < bytes / 16; i += blockDim.x)
      reinterpret_cast<int4*>(staged)[i] = tokens[token * bytes / 16 + i];
    __syncthreads();
    for (int k = threadIdx.x / 32; k < fan_out; k += blockDim.x / 32) {
      const int slot = routes[token * fan_out + k];
      nvshmemx_putmem_signal_nbi_warp(inbox + slot * bytes, staged, bytes, arrived + slot, 1,
                                      NVSHMEM_SIGNAL_ADD, slot % nvshmem_n_pes());
    }
  }
  nvshmem_uint64_wait_until(arrived + blockIdx.x, NVSHMEM_CMP_EQ, fan_out);
}

extern "C" __global__ void gather_rows(float* rows, const float* table, const int* wanted,
                                       int width) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, id = wanted[row];
  nvshmemx_float_get_warp(rows + row * width, table + id / 8 * width, width, id % 8);
}

extern "C" __global__ void halo_with_signal(float* halo, const float* edge, uint64_t* flag,
                                            size_t count, int pe) {
  nvshmemx_float_put_signal_nbi_block(halo, edge, count, flag, 1, NVSHMEM_SIGNAL_SET, pe);
  if (threadIdx.x == 0) nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, 1);
}

extern "C" __global__ void block_sum(float* sum, const float* part, size_t count) {
  nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, sum, part, count);
}
