/* An NVSHMEM program that knows nothing of Isomem. It is valid C99 and C++. */
#include <nvshmem.h>
#include <nvshmemx.h>

int main(void) {
  nvshmem_init();
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  int* from = (int*)nvshmem_malloc(sizeof *from);
  nvshmem_int_p(from, me + 1, (me + 1) % pes);
  nvshmem_barrier_all();
  const int right = *from == (me + pes - 1) % pes + 1;
  nvshmem_finalize();
  if (right) printf("ring of %d\n", pes);
  return !right;
}
