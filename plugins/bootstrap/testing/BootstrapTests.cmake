# What the tests of the bootstraps and of shmem-run share.
include(${ISOMEM_SOURCE_DIR}/cmake/IsomemFuzz.cmake)
set(ISOMEM_BOOTSTRAP_TESTING_DIR ${CMAKE_CURRENT_LIST_DIR})

if(NOT TARGET scripted-pe)
  add_library(scripted_pe_objects OBJECT ${CMAKE_CURRENT_LIST_DIR}/scripted_pe.cpp)
  isomem_configure(scripted_pe_objects)
  target_compile_options(scripted_pe_objects PRIVATE -O0)
  target_link_libraries(scripted_pe_objects PUBLIC isomem::interfaces Threads::Threads ${CMAKE_DL_LIBS})
  isomem_add_program(scripted-pe tests LIBRARIES scripted_pe_objects)
endif()

# isomem_add_launch_test(NAME SCRIPT [LABELS ...] [NEEDS TARGET...]): a script in tests/ that uses
# launching.py.
function(isomem_add_launch_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;NEEDS")
  find_package(Python3 3.9 REQUIRED)
  isomem_add_test(${name}
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/tests/${script}
    LABELS ${arg_LABELS} NEEDS scripted-pe ${arg_NEEDS}
    ENVIRONMENT PYTHONPATH=${ISOMEM_BOOTSTRAP_TESTING_DIR} ISOMEM_BUILD_DIR=${ISOMEM_OUTPUT_DIR})
endfunction()
