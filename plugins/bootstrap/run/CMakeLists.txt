cmake_minimum_required(VERSION 3.24)
project(isomem_bootstrap_run VERSION 2.0.0 LANGUAGES C CXX)
include(../../../cmake/Isomem.cmake)
isomem_require(interfaces)

# It is tested with its launcher, in tools/shmem-run.
isomem_add_plugin(bootstrap run SOURCES src/run_plugin.cpp)
