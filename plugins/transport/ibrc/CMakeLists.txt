cmake_minimum_required(VERSION 3.24)
project(isomem_transport_ibrc VERSION 2.0.0 LANGUAGES C CXX)
include(../../../cmake/Isomem.cmake)
isomem_require(interfaces)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(VERBS QUIET IMPORTED_TARGET libibverbs>=1.12)
endif()
if(NOT VERBS_FOUND)
  message(STATUS "Leaving out the ibrc transport: libibverbs from rdma-core 34 or later was not found")
  return()
endif()

isomem_add_plugin(transport ibrc PACKAGE ibrc
  SOURCES src/connection.cpp src/connection_manager.cpp src/ibrc_transport.cpp
  LIBRARIES isomem::verbs PkgConfig::VERBS)

# What needs a NIC is checked by shmem-plugin-check on Soft-RoCE, from tests/transport.
if(ISOMEM_BUILD_TESTS)
  isomem_add_test_program(ibrc_tests SOURCES tests/port_choice_test.cpp
    LIBRARIES isomem_transport_ibrc_objects)
  isomem_add_test(transport.ibrc.unit COMMAND ibrc_tests)
endif()
