cmake_minimum_required(VERSION 3.24)
project(isomem_heap VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(interfaces components/support)

if(ISOMEM_WITH_CUDA)
  set(gpu_backings
    src/backing/ipc_backing.cpp src/backing/registered_backing.cpp src/backing/vmm_backing.cpp)
else()
  set(gpu_backings src/backing/no_cuda.cpp)
endif()
if(ISOMEM_WITH_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.1)
  list(APPEND gpu_backings src/backing/multicast_object.cpp)
else()
  list(APPEND gpu_backings src/backing/no_multicast.cpp)
endif()

isomem_add_component(heap
  SOURCES
    src/interface.cpp
    src/backing/memfd_backing.cpp src/backing/memory_limits.cpp ${gpu_backings}
    src/heaps/allocating_heap.cpp src/heaps/allocator.cpp src/heaps/dynamic_heap.cpp
    src/heaps/pool_heap.cpp src/heaps/symmetric_heap.cpp src/heaps/user_buffers.cpp
    src/mapping/address_space.cpp src/mapping/datagram_socket.cpp
    src/mapping/descriptor_exchange.cpp src/mapping/multicasts.cpp src/mapping/step.cpp
  LIBRARIES isomem::support)

if(ISOMEM_BUILD_TESTS)
  add_subdirectory(tests)
endif()
