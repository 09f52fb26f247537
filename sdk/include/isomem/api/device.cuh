// Defines the API's device functions. All are inline, so they need no device library and no -rdc.
#pragma once

#include <isomem/api/catalogue.h>

#include <isomem/api/root.cuh>

#if defined(__CUDACC_RTC__) || defined(ISOMEM_CATALOGUE_IS_DECLARED)
#define ISOMEM_FOR_STREAM(Result, name, parameters, body)
#define ISOMEM_LAZY template <int>
#else
#define ISOMEM_FOR_STREAM(Result, name, parameters, body) \
  extern "C" ISOMEM_EXPORT Result name parameters;
#define ISOMEM_LAZY template <int = 0>
#endif

#ifdef __CUDA_ARCH__

#include <isomem/api/block_api.cuh>
#include <isomem/api/device_api.cuh>

#define ISOMEM_DEVICE_BODY(Group, name, body)           \
  {                                                     \
    using namespace ::isomem;                           \
    return api::DeviceApi<core::Group>{{}, #name}.body; \
  }
// The functions are templates only so that the compiler skips their bodies until they are called.
#define ISOMEM_FOR_GROUP(Group, Result, name, parameters, body) \
  template <int = 0>                                            \
  ISOMEM_FN Result name parameters ISOMEM_DEVICE_BODY(Group, name, body)

#ifdef __CUDACC_RTC__
#define ISOMEM_FOR_ANYWHERE(...) ISOMEM_FOR_GROUP(Thread, __VA_ARGS__)
#define ISOMEM_FOR_COSTLY ISOMEM_FOR_ANYWHERE
#else
#define ISOMEM_FOR_ANYWHERE(Result, name, parameters, body) \
  extern "C" __host__ ISOMEM_FN Result name parameters ISOMEM_DEVICE_BODY(Thread, name, body)
#define ISOMEM_FOR_COSTLY(Result, name, parameters, body) \
  ISOMEM_LAZY                                             \
  __host__ __device__ inline Result name parameters ISOMEM_DEVICE_BODY(Thread, name, body)
#endif

#else

// nvcc's host pass needs only the declarations.
#define ISOMEM_FOR_ANYWHERE(Result, name, parameters, body) \
  extern "C" ISOMEM_ANYWHERE Result name parameters;
#define ISOMEM_FOR_COSTLY ISOMEM_FOR_ANYWHERE
#define ISOMEM_FOR_GROUP(Group, Result, name, parameters, body) __device__ Result name parameters;

#endif

ISOMEM_CATALOGUE
ISOMEM_BLOCK_CALLS

#undef ISOMEM_DEVICE_BODY
#undef ISOMEM_FOR_ANYWHERE
#undef ISOMEM_FOR_GROUP
#undef ISOMEM_FOR_COSTLY
#undef ISOMEM_FOR_STREAM
#undef ISOMEM_LAZY
