cmake_minimum_required(VERSION 3.24)
project(isomem_nvlink_tests VERSION 1.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(components/runtime tools/shmem-run plugins/transport/tcp)

# The model is written against the driver's header, which names fabric handles from 12.3.
if(NOT ISOMEM_WITH_CUDA OR CUDAToolkit_VERSION VERSION_LESS 12.3)
  return()
endif()

# The stand-ins have the vendor's file names, so they lie where no program looks by itself.
set(model_folder ${ISOMEM_OUTPUT_DIR}/tests/gpu-model)
function(add_stand_in target file)
  add_library(${target} SHARED ${ARGN})
  isomem_configure(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE isomem::support)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${model_folder} INSTALL_RPATH $ORIGIN)
endfunction()

add_stand_in(cuda_model cuda model/devices.cpp model/state.cpp model/virtual_memory.cpp)
add_stand_in(nvml_model nvidia-ml model/nvml.cpp)
target_link_libraries(nvml_model PRIVATE cuda_model)

isomem_add_test_program(nvlink_test
  SOURCES buffer_test.cpp fabric_test.cpp model_pe.cpp
  LIBRARIES cuda_model isomem::runtime isomem::team isomem::support)
add_dependencies(nvlink_test nvml_model)
set_property(TARGET nvlink_test APPEND PROPERTY INSTALL_RPATH $ORIGIN/gpu-model)

set(run $<TARGET_FILE:shmem-run>)
set(on_the_model LD_LIBRARY_PATH=${model_folder} NVSHMEM_REMOTE_TRANSPORT=tcp
  NVSHMEM_SOCKET_IFNAME=lo NVSHMEM_TIMEOUT=120)
function(add_model_test name filter)
  isomem_add_test(nvlink.${name} ENVIRONMENT ${on_the_model} LABELS ${ARGN}
    COMMAND ${run} --no-mps -n 6 $<TARGET_FILE:nvlink_test> --gtest_brief=1 --gtest_filter=${filter})
endfunction()

add_model_test(buffers Buffers.*)
add_model_test(fabric Fabric.* fabric)
