cmake_minimum_required(VERSION 3.24)
project(isomem_core VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(interfaces components/support)

# The algorithms, for the GPU and the CPU. Code that runs them on the CPU also links isomem::support.
isomem_add_headers(core)
target_link_libraries(isomem_core INTERFACE isomem::interfaces)

if(ISOMEM_BUILD_TESTS)
  add_subdirectory(tests)
endif()
