cmake_minimum_required(VERSION 3.24)
project(Isomem VERSION 2.0.0 LANGUAGES C CXX
  DESCRIPTION "GPU-initiated communication with the NVSHMEM API")
include(cmake/Isomem.cmake)
set(ISOMEM_WHOLE_TREE ON)
if(ISOMEM_WITH_CUDA)
  isomem_enable_cuda()
endif()

isomem_require(interfaces components/support components/core)

# Each folder below is a project of its own, and brings in those that it needs.
foreach(layer components/* plugins/bootstrap/* plugins/transport/* plugins/nic/* sdk tools/*)
  file(GLOB lists RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${layer}/CMakeLists.txt)
  list(TRANSFORM lists REPLACE /CMakeLists.txt "")
  isomem_require(${lists})
endforeach()

if(ISOMEM_BUILD_TESTS)
  file(GLOB suites RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
  list(TRANSFORM suites REPLACE /CMakeLists.txt "")
  isomem_require(${suites})
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(packaging/Packages.cmake)
endif()
