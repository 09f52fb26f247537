cmake_minimum_required(VERSION 3.24)
project(isomem_support VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(interfaces)
find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED GLOBAL)

# Host code that components, plugins and tools share.
add_library(isomem_support INTERFACE)
add_library(isomem::support ALIAS isomem_support)
target_include_directories(isomem_support INTERFACE include)
target_link_libraries(isomem_support INTERFACE isomem::interfaces Threads::Threads ${CMAKE_DL_LIBS}
  $<IF:$<BOOL:${ISOMEM_SHARED_FMT}>,fmt::fmt,fmt::fmt-header-only>)
if(ISOMEM_WITH_CUDA)
  target_compile_definitions(isomem_support INTERFACE ISOMEM_WITH_CUDA)
  target_include_directories(isomem_support SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
endif()
# The installed headers of core include this one when they are compiled for the CPU.
install(FILES include/isomem/support/error.hpp DESTINATION include/isomem/support
  COMPONENT development)

# PEs as threads, for the unit tests of any component.
add_library(isomem_testing INTERFACE)
add_library(isomem::testing ALIAS isomem_testing)
target_include_directories(isomem_testing INTERFACE testing)
target_link_libraries(isomem_testing INTERFACE isomem::support)

if(ISOMEM_BUILD_TESTS)
  isomem_add_test_program(handshake_test SOURCES tests/handshake_test.cpp LIBRARIES isomem::testing)
  isomem_add_test(support.handshake COMMAND handshake_test)
endif()
