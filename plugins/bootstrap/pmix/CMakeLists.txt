cmake_minimum_required(VERSION 3.24)
project(isomem_bootstrap_pmix VERSION 2.0.0 LANGUAGES C CXX)
include(../../../cmake/Isomem.cmake)
isomem_require(interfaces)
find_package(Threads REQUIRED)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(PMIX QUIET IMPORTED_TARGET pmix>=3.0)
endif()
if(NOT PMIX_FOUND)
  message(STATUS "No pmix bootstrap: pkg-config does not find pmix")
  return()
endif()

isomem_add_plugin(bootstrap pmix PACKAGE pmix SOURCES src/client.cpp src/pmix_plugin.cpp
  LIBRARIES PkgConfig::PMIX Threads::Threads ${CMAKE_DL_LIBS})

if(ISOMEM_BUILD_TESTS)
  include(../testing/BootstrapTests.cmake)
  isomem_add_program(pmix-death-reporting-launcher tests SOURCES tests/death_reporting_launcher.c
    LIBRARIES PkgConfig::PMIX)
  isomem_add_launch_test(bootstrap.pmix test_pmix.py)
endif()
