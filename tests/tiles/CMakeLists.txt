# The algorithms on the CPU, with the team component's simulated PEs and the model of multimem.
isomem_add_test_program(tiles_test
  SOURCES arguments_test.cpp results_test.cpp ${ISOMEM_SOURCE_DIR}/components/team/tests/machine.cpp
  LIBRARIES isomem_team_objects isomem::testing)
target_compile_definitions(tiles_test PRIVATE
  ISOMEM_MULTIMEM_MODEL="${ISOMEM_SOURCE_DIR}/tests/nvlink/model/multimem.hpp")
set(sanitized Arguments.*:Results.OnMixedMembers:Results.OfATwoShot*:Multimem.*)
isomem_add_test(tiles.mixed COMMAND tiles_test --gtest_filter=${sanitized} LABELS asan tsan_full multicast)
isomem_add_test(tiles.other_teams COMMAND tiles_test --gtest_filter=-${sanitized})

if(NOT ISOMEM_WITH_CUDA)
  return()
endif()

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include)
isomem_add_test(tiles.compiling
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/compiling_test.py
  ENVIRONMENT CXX=${CMAKE_CXX_COMPILER} NVCC=${CUDAToolkit_NVCC_EXECUTABLE}
    CUDA_INCLUDE=${cuda_include} NVRTC=${CUDA_nvrtc_LIBRARY})

# Without -rdc, each of its kernels would get its own copy of every cold function.
isomem_add_program(tiles_gpu tests SOURCES gpu_test.cu LIBRARIES isomem::sdk)
set_target_properties(tiles_gpu PROPERTIES CUDA_SEPARABLE_COMPILATION ON ISOMEM_PTX_IS_READ ON)
target_compile_definitions(tiles_gpu PRIVATE ISOMEM_OUTLINE_CALLS)
target_include_directories(tiles_gpu PRIVATE stand_in)
isomem_keep_ptx(tiles keep)
target_compile_options(tiles_gpu PRIVATE ${keep})

set(program $<TARGET_FILE:tiles_gpu>)
set(tcp NVSHMEM_REMOTE_TRANSPORT=tcp NVSHMEM_SOCKET_IFNAME=lo)
function(add_gpu_test name)
  isomem_add_test(tiles.gpu.${name} LABELS gpu ENVIRONMENT NVSHMEM_TIMEOUT=30 ${ARGN})
endfunction()

add_gpu_test(mapped COMMAND shmem-run -n 4 ${program})
add_gpu_test(checked NVSHMEM_CHECK=1 COMMAND shmem-run -n 2 ${program})
add_gpu_test(two_nodes ${tcp} COMMAND shmem-run -n 3 --nodes 2 ${program})
if(TARGET ibgda_on_soft_nic)
  add_gpu_test(ibgda ${tcp} NVSHMEM_DISABLE_P2P=1 NVSHMEM_IB_ENABLE_IBGDA=1
    NVSHMEM_PLUGIN_PATH=$<TARGET_FILE_DIR:ibgda_on_soft_nic> COMMAND shmem-run -n 2 ${program})
  set_tests_properties(tiles.gpu.ibgda PROPERTIES
    FAIL_REGULAR_EXPRESSION "all PEs use the proxy;IBGDA cannot register")
endif()
