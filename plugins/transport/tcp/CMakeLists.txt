cmake_minimum_required(VERSION 3.24)
project(isomem_transport_tcp VERSION 2.0.0 LANGUAGES C CXX)
include(../../../cmake/Isomem.cmake)
isomem_require(interfaces)
find_package(Boost 1.75 REQUIRED CONFIG)
find_package(Threads REQUIRED)

isomem_add_plugin(transport tcp
  SOURCES src/channel.cpp src/connection_manager.cpp src/send_queue.cpp src/socket.cpp
          src/stripe_socket.cpp src/stripe_threads.cpp src/stripes.cpp src/tcp_transport.cpp
          src/tcp_transport_stripes.cpp
  LIBRARIES Boost::headers Threads::Threads)
# Asio's event loop is never run here. With epoll, every packet would still mark its sockets ready.
target_compile_definitions(isomem_transport_tcp_objects PUBLIC BOOST_ASIO_DISABLE_EPOLL)

# What every transport must do is checked by shmem-plugin-check, from tests/transport.
if(ISOMEM_BUILD_TESTS)
  isomem_add_test_program(tcp_tests SOURCES tests/channel_test.cpp tests/connection_test.cpp
    tests/stripes_test.cpp
    LIBRARIES isomem_transport_tcp_objects isomem::testing)
  isomem_add_test(transport.tcp.unit COMMAND tcp_tests --gtest_filter=-Stripes.* LABELS asan)
  isomem_add_test(transport.tcp.stripes COMMAND tcp_tests --gtest_filter=Stripes.* LABELS asan tsan_full)
  include(../../../cmake/IsomemFuzz.cmake)
  isomem_add_fuzzer(frames tests/frames_fuzz 10000 -I${ISOMEM_SOURCE_DIR}/plugins/common/include)
endif()
