/* Built as a program, or with LIBRARY as a library whose function has that name. It passes a number
 * round the PEs. With APPENDED it also calls the function that the next minor adds. */
#include <nvshmem.h>

#ifdef LIBRARY
#define main LIBRARY
#endif

int main(void) {
  nvshmem_init();
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  int* from = (int*)nvshmem_malloc(sizeof *from);
  nvshmem_int_p(from, me + 1, (me + 1) % pes);
  nvshmem_barrier_all();
  int right = *from == (me + pes - 1) % pes + 1;
#ifdef APPENDED
  right = right && isomem_appended() == 42;
#endif
  nvshmem_finalize();
  if (right)
    printf("built against %d.%d, ran on %d PEs\n", ISOMEM_ABI_MAJOR, ISOMEM_ABI_MINOR, pes);
  return !right;
}
