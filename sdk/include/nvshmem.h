/* The NVSHMEM 3.x API. Define NVSHMEM_HOSTLIB_ONLY first to leave out the part for kernels. */
#ifndef ISOMEM_NVSHMEM_H
#define ISOMEM_NVSHMEM_H

#include <nvshmem_host.h>

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY)
#if __cplusplus < 201703L
#error \
    "Isomem's device API needs C++17 or later: pass -std=c++17. A file that makes only host \
calls may define NVSHMEM_HOSTLIB_ONLY instead."
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error \
    "Isomem's device API needs a newer GPU: pass -arch=sm_80 or later. A file that makes only \
host calls may define NVSHMEM_HOSTLIB_ONLY instead."
#else
extern "C++" {

/* Isomem uses none of these, but NVSHMEM's headers include them and programs count on that. Clang
 * may not have libcu++ on its path. */
#if defined(ISOMEM_HAS_IMPLIED_HEADERS) && __has_include(<cuda/atomic>)
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda/atomic>
#endif

#include <isomem/api/device.cuh>
}
#endif
#endif

#endif
