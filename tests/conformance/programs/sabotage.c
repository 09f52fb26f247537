/* Preloaded to show the suite can fail: the put to the last PE runs one element too far. */
#include <nvshmem.h>

void nvshmem_int_put(int* dest, const int* source, size_t count, int pe) {
  const size_t excess = nvshmem_my_pe() == nvshmem_n_pes() - 2 ? 1 : 0;
  nvshmem_putmem(dest, source, (count + excess) * sizeof(int), pe);
}
