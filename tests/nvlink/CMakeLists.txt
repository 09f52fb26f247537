cmake_minimum_required(VERSION 3.24)
project(isomem_nvlink_tests VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
if(ISOMEM_WITH_CUDA)
  isomem_enable_cuda()
endif()
isomem_require(sdk tools/shmem-info tools/shmem-run plugins/transport/tcp)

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
  target_link_libraries(${target} PRIVATE isomem::core isomem::support)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${model_folder} INSTALL_RPATH $ORIGIN)
endfunction()

add_stand_in(cuda_model cuda
  model/contexts.cpp model/devices.cpp model/multicast.cpp model/plain_memory.cpp model/state.cpp
  model/virtual_memory.cpp)
target_include_directories(cuda_model PRIVATE ${ISOMEM_SOURCE_DIR}/components/runtime/src)
add_stand_in(nvml_model nvidia-ml model/nvml.cpp)
target_link_libraries(nvml_model PRIVATE cuda_model)

isomem_add_test_program(nvlink_test
  SOURCES buffer_test.cpp cuda_wrapper_test.cpp fabric_test.cpp model_pe.cpp
    multicast_test.cpp multimem_test.cpp peers_test.cpp
  LIBRARIES cuda_model isomem::runtime isomem::team isomem::core isomem::support)
target_compile_definitions(nvlink_test PRIVATE
  ISOMEM_MULTIMEM_MODEL="${CMAKE_CURRENT_SOURCE_DIR}/model/multimem.hpp")
target_include_directories(nvlink_test PRIVATE ${ISOMEM_SOURCE_DIR}/tools/shmem-info/src)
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
add_model_test(cuda_wrapper CudaWrapper.*)
add_model_test(fabric Fabric.* fabric)
add_model_test(multicast Multicast.* multicast)
add_model_test(multimem Multimem* multicast)
add_model_test(peers Peers.*)

set(ptx ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
add_custom_command(OUTPUT ${ptx}
  COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -arch=sm_90 -ptx -MD -MF ${ptx}.d -o ${ptx}
          -DISOMEM_LEAN_HEADERS
          "-I$<JOIN:$<TARGET_PROPERTY:isomem_headers,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
          ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
  DEPENDS kernels.cu DEPFILE ${ptx}.d COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(nvlink_ptx ALL DEPENDS ${ptx})
isomem_add_test(nvlink.ptx COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/find-multimem ${ptx} LABELS multicast)

# Programs of the public API run on the model with the CPU in the place of kernels.
add_stand_in(cpu_as_gpu cpu_as_gpu cpu_as_gpu.cpp)
target_link_libraries(cpu_as_gpu PRIVATE cuda_model)
set(two_racks ${run} --no-mps -n 6 --nodes 3 env LD_PRELOAD=$<TARGET_FILE:cpu_as_gpu>
  GPU_MODEL_GPUS_PER_HOST=2 GPU_MODEL_GPUS_PER_RACK=4 CONFORMANCE_PES_PER_RACK=4)

isomem_add_test_program(nvlink_api_test OWN_MAIN
  SOURCES api_test.cpp LIBRARIES isomem::sdk isomem::support)
set(api_test $<TARGET_FILE:nvlink_api_test> --gtest_brief=1)
isomem_add_test(nvlink.api COMMAND ${two_racks} ${api_test} LABELS multicast
  ENVIRONMENT ${on_the_model} GPU_MODEL_MULTICAST=1)
isomem_add_test(nvlink.api.gpu COMMAND ${run} -n 3 ${api_test} LABELS gpu)
isomem_add_test(nvlink.api.gpu.two_nodes COMMAND ${run} -n 3 --nodes 2 ${api_test} LABELS gpu
  ENVIRONMENT NVSHMEM_REMOTE_TRANSPORT=tcp NVSHMEM_SOCKET_IFNAME=lo)

# Only PEs with GPUs of their own use the copy engine for stream calls.
add_stand_in(as_own_gpus as_own_gpus as_own_gpus.cpp)
isomem_add_test(nvlink.copy_engine.gpu LABELS gpu
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/self-test-on-gpu ${run} $<TARGET_FILE:as_own_gpus>
          $<TARGET_FILE:shmem-info>)

if(TARGET conformance_host)
  isomem_add_test(nvlink.conformance.two_racks COMMAND ${two_racks} $<TARGET_FILE:conformance_host>
    ENVIRONMENT ${on_the_model} LABELS fabric full TIMEOUT 900)
  isomem_add_test(nvlink.conformance.one_rack
    COMMAND ${run} --no-mps -n 3 --nodes 3 env LD_PRELOAD=$<TARGET_FILE:cpu_as_gpu>
            GPU_MODEL_GPUS_PER_HOST=1 GPU_MODEL_GPUS_PER_RACK=3 GPU_MODEL_MULTICAST=1
            CONFORMANCE_PES_PER_RACK=3 $<TARGET_FILE:conformance_host>
    ENVIRONMENT ${on_the_model} LABELS fabric multicast full TIMEOUT 900)
endif()
