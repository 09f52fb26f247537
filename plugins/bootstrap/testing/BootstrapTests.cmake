# What the tests of the bootstraps and of shmem-run share.
set(ISOMEM_BOOTSTRAP_TESTING_DIR ${CMAKE_CURRENT_LIST_DIR})

if(NOT TARGET scripted-pe)
  isomem_add_program(scripted-pe tests SOURCES ${CMAKE_CURRENT_LIST_DIR}/scripted_pe.cpp
    LIBRARIES isomem::interfaces ${CMAKE_DL_LIBS})
  target_compile_options(scripted-pe PRIVATE -O0)
endif()

# isomem_add_launch_test(NAME SCRIPT [LABELS ...] [ENVIRONMENT A=B ...]): a Python unittest script.
function(isomem_add_launch_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;ENVIRONMENT")
  find_package(Python3 3.9 REQUIRED)
  isomem_add_test(${name} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} -v
    LABELS ${arg_LABELS} ENVIRONMENT PYTHONPATH=${ISOMEM_BOOTSTRAP_TESTING_DIR}
    ISOMEM_BUILD_DIR=${ISOMEM_OUTPUT_DIR} ${arg_ENVIRONMENT})
endfunction()
