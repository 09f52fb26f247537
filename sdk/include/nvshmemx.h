/* nvshmem.h declares the nvshmemx_ functions too. */
#include <nvshmem.h>
