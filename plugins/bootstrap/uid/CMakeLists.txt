cmake_minimum_required(VERSION 3.24)
project(isomem_bootstrap_uid VERSION 2.0.0 LANGUAGES C CXX)
include(../../../cmake/Isomem.cmake)
isomem_require(interfaces)
find_package(Threads REQUIRED)
find_package(Boost 1.75 REQUIRED CONFIG)

isomem_add_plugin(bootstrap uid
  SOURCES src/listener.cpp src/network.cpp src/uid_client.cpp src/uid_plugin.cpp src/uid_server.cpp
  LIBRARIES Boost::headers Threads::Threads)
if(ISOMEM_SANITIZE)
  # GCC 12's LeakSanitizer crashes on the thread-local blocks that dlopen allocates.
  target_compile_options(isomem_bootstrap_uid_objects PRIVATE -ftls-model=initial-exec)
endif()
# It spends its time in system calls, and this shortens its build.
target_compile_options(isomem_bootstrap_uid_objects PRIVATE $<$<CONFIG:Release>:-O1>)

if(ISOMEM_BUILD_TESTS)
  include(../testing/BootstrapTests.cmake)
  isomem_add_launch_test(bootstrap.uid test_uid.py LABELS asan tsan_full NEEDS isomem_bootstrap_uid)
  isomem_add_fuzzer(rendezvous tests/rendezvous_fuzz 4000
    -I${ISOMEM_SOURCE_DIR}/plugins/common/include -DISOMEM_PROJECT_VERSION=nullptr)
endif()
