cmake_minimum_required(VERSION 3.24)
project(isomem_profile VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(interfaces components/core)
find_package(Boost REQUIRED)

set(gpu_sources src/cuda/no_cuda.cpp)
if(ISOMEM_WITH_CUDA)
  set(gpu_sources src/cuda/kernel_counters.cpp src/cuda/stream_timer.cpp)
endif()

isomem_add_component(profile
  SOURCES
    # Recording.
    src/api.cpp
    src/clocks.cpp
    src/folder.cpp
    src/gather.cpp
    ${gpu_sources}
    src/journal.cpp
    src/profile.cpp
    src/ranges.cpp
    src/recorder.cpp
    # Writing.
    src/arrivals.cpp
    src/charts.cpp
    src/hints.cpp
    src/report.cpp
    src/run.cpp
    src/summary.cpp
    src/trace.cpp
    src/wording.cpp
  LIBRARIES isomem::core isomem::support Boost::headers)

# Reading the clock is most of a call's cost, and full optimisation would double the time to build.
target_compile_options(isomem_profile_objects PRIVATE $<$<CONFIG:Release>:-O1>)

if(ISOMEM_BUILD_TESTS)
  isomem_add_test_program(profile_test
    SOURCES tests/clocks_test.cpp tests/writing_test.cpp
    LIBRARIES isomem_profile_objects isomem::testing)
  isomem_add_test(profile.units COMMAND profile_test LABELS asan)
endif()
