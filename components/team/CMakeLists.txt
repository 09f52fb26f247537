cmake_minimum_required(VERSION 3.24)
project(isomem_team VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(interfaces components/core)

isomem_add_component(team
  SOURCES
    src/api.cpp
    src/direct_algorithms.cpp
    src/host_collectives.cpp
    src/mailboxes.cpp
    src/meeting.cpp
    src/ranks.cpp
    src/schedules.cpp
    src/shape.cpp
    src/side.cpp
    src/slot_agreement.cpp
    src/slots.cpp
    src/staged_algorithms.cpp
    src/step_list.cpp
    src/teams.cpp
  LIBRARIES isomem::core isomem::support)

if(ISOMEM_BUILD_TESTS)
  add_subdirectory(tests)
endif()
