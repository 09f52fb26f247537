// Isomem for C++17: symmetric arrays, calls for any type, and reductions with any operator.
// It includes the whole C API, and the two mix freely.
#pragma once

#include <nvshmem.h>

#include <isomem/cpp/array.hpp>
#include <isomem/cpp/host_calls.hpp>

#if ISOMEM_CPP_KERNELS
#include <isomem/cpp/kernel_calls.cuh>
#endif
