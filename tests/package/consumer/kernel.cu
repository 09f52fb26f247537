// Device code for the link. The program is run on the host's heap, so that it needs no GPU.
#include <nvshmem.h>

__global__ void pass_on(int* to) { nvshmem_int_p(to, nvshmem_my_pe(), 0); }
