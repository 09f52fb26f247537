cmake_minimum_required(VERSION 3.24)
project(isomem_heap VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(interfaces components/support)

if(ISOMEM_WITH_CUDA)
  set(gpu_backings src/ipc_backing.cpp src/registered_backing.cpp src/vmm_backing.cpp)
else()
  set(gpu_backings src/no_cuda.cpp)
endif()
if(ISOMEM_WITH_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.1)
  list(APPEND gpu_backings src/multicast_object.cpp)
else()
  list(APPEND gpu_backings src/no_multicast.cpp)
endif()

isomem_add_component(heap
  SOURCES
    src/address_space.cpp src/allocating_heap.cpp src/allocator.cpp src/descriptor_exchange.cpp
    src/dynamic_heap.cpp src/interface.cpp src/mailbox.cpp src/memfd_backing.cpp
    src/memory_limits.cpp src/multicasts.cpp src/pool_heap.cpp src/step.cpp src/symmetric_heap.cpp
    src/user_buffers.cpp ${gpu_backings}
  LIBRARIES isomem::support)

if(ISOMEM_BUILD_TESTS)
  add_subdirectory(tests)
endif()
