cmake_minimum_required(VERSION 3.24)
project(isomem_transport_tcp VERSION 1.0.0 LANGUAGES C CXX)
include(../../../cmake/Isomem.cmake)
isomem_require(interfaces)
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(Threads REQUIRED)

isomem_add_plugin(transport tcp
  SOURCES src/channel.cpp src/outbox.cpp src/socket.cpp src/switchboard.cpp src/tcp_transport.cpp
  LIBRARIES Boost::headers Threads::Threads)
# Asio's reactor is never run, and with epoll it would still be woken by every packet.
target_compile_definitions(isomem_transport_tcp_objects PRIVATE
  BOOST_ASIO_DISABLE_EPOLL BOOST_ASIO_NO_DEPRECATED)
