cmake_minimum_required(VERSION 3.24)
project(isomem_runtime VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(interfaces components/core components/heap components/ibgda components/proxy
  components/team)
find_package(Boost REQUIRED)
# For HMAC-SHA-256 and X25519. The static archive is preferred, so that no package needs libsodium to run.
find_path(ISOMEM_SODIUM_INCLUDE_DIR sodium/crypto_auth_hmacsha256.h REQUIRED)
find_library(ISOMEM_SODIUM_LIBRARY NAMES libsodium.a sodium REQUIRED)

set(gpu_source src/topology/gpu_absent.cpp)
if(ISOMEM_WITH_CUDA)
  set(gpu_source src/topology/gpu_cuda.cpp)
endif()

isomem_add_component(runtime
  SOURCES
    src/bootstrap.cpp
    src/created_queues.cpp
    src/membership.cpp
    src/nested_init.cpp
    src/pe.cpp
    src/pe_requests.cpp
    src/runtime.cpp
    src/runtime_interface.cpp
    src/sanitizer.cpp
    src/secret.cpp
    src/health/health.cpp
    src/health/leaving.cpp
    src/health/liveness.cpp
    src/health/monitor.cpp
    src/health/control/broadcast_tree.cpp
    src/health/control/control_plane.cpp
    src/health/control/inspection.cpp
    src/health/control/local_link.cpp
    src/health/control/process_watch.cpp
    src/health/control/remote_link.cpp
    src/health/stalls/culprits.cpp
    src/health/stalls/gpu_work.cpp
    src/health/stalls/polls.cpp
    src/health/stalls/report_queue.cpp
    src/health/stalls/stall_report.cpp
    src/health/stalls/stalls.cpp
    src/health/stalls/waits.cpp
    src/loader/inventory.cpp
    src/loader/plugin_files.cpp
    src/loader/plugin_loader.cpp
    src/loader/services.cpp
    src/memory/allocation_records.cpp
    src/memory/allocations.cpp
    src/memory/block_table.cpp
    src/memory/call_site.cpp
    src/memory/multicast.cpp
    src/memory/portable_site.cpp
    src/memory/team_memory.cpp
    src/settings/log.cpp
    src/settings/parse.cpp
    src/settings/settings.cpp
    src/settings/table.cpp
    src/topology/fabric.cpp
    src/topology/host.cpp
    src/topology/mapping_trial.cpp
    src/topology/processor.cpp
    src/topology/topology.cpp
    src/topology/warnings.cpp
    ${gpu_source}
  LIBRARIES isomem::core isomem::support isomem::heap isomem::ibgda isomem::proxy isomem::team
    Boost::headers ${ISOMEM_SODIUM_LIBRARY})
target_include_directories(isomem_runtime_objects SYSTEM PRIVATE ${ISOMEM_SODIUM_INCLUDE_DIR})

# libbacktrace turns call sites into functions and lines. Debian's GCC keeps it in a folder of its own,
# whose other headers Clang must not see.
find_library(ISOMEM_BACKTRACE_LIBRARY libbacktrace.a HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES}
  NO_CMAKE_FIND_ROOT_PATH NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
cmake_path(GET ISOMEM_BACKTRACE_LIBRARY PARENT_PATH backtrace_folder)
find_file(ISOMEM_BACKTRACE_HEADER backtrace.h HINTS ${backtrace_folder}/include NO_CMAKE_FIND_ROOT_PATH)
if(ISOMEM_BACKTRACE_LIBRARY AND ISOMEM_BACKTRACE_HEADER)
  target_link_libraries(isomem_runtime_objects PUBLIC ${ISOMEM_BACKTRACE_LIBRARY})
  target_compile_definitions(isomem_runtime_objects PRIVATE
    ISOMEM_BACKTRACE_HEADER="${ISOMEM_BACKTRACE_HEADER}")
else()
  message(STATUS "No libbacktrace: reports will give call sites as addresses")
endif()

if(ISOMEM_WITH_CUDA)
  isomem_enable_cuda()
  include(../../cmake/IsomemKernels.cmake)
  isomem_embed_kernels(isomem_runtime_objects isomem_word_access_image src/topology/word_access.cu)
endif()

# Nothing here is on the path of data, and full optimisation would double the time to build it.
target_compile_options(isomem_runtime_objects PRIVATE $<$<CONFIG:Release>:-O1>)

if(ISOMEM_BUILD_TESTS)
  isomem_add_test_program(runtime_test
    SOURCES tests/created_queues_test.cpp tests/health_test.cpp tests/machines_test.cpp
      tests/membership_test.cpp tests/reports_test.cpp
      tests/topology_test.cpp
    LIBRARIES isomem_runtime_objects isomem::testing)
  isomem_add_test(runtime COMMAND runtime_test LABELS asan tsan_full)
  isomem_add_test(runtime.machines COMMAND runtime_test --gtest_filter=Machines.* LABELS fabric)
  add_subdirectory(tests/settings)
endif()
