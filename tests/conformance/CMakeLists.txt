cmake_minimum_required(VERSION 3.24)
project(isomem_conformance VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
if(ISOMEM_WITH_CUDA)
  isomem_enable_cuda()
endif()
isomem_require(sdk tools/shmem-run plugins/bootstrap/uid plugins/transport/tcp
  plugins/transport/ibrc tests/transport/chaos)
find_package(GTest REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# The harness and the tests know nothing of CUDA, so they are compiled once for both programs.
function(conformance_add_objects name optimisation)
  add_library(${name} OBJECT ${ARGN})
  isomem_configure(${name})
  target_compile_definitions(${name} PRIVATE ISOMEM_NO_CUDA_HEADERS)
  target_compile_options(${name} PRIVATE ${optimisation})
  target_link_libraries(${name} PRIVATE isomem::sdk isomem::support GTest::gtest)
endfunction()

conformance_add_objects(conformance_harness -O1
  harness/api.cpp harness/batch.cpp harness/job.cpp harness/values.cpp)
set(suite
  cases/any.cpp cases/atomic.cpp cases/collective.cpp cases/ordering.cpp cases/query.cpp
  cases/transfer.cpp cases/wait.cpp
  suite/atomic_test.cpp suite/collective_test.cpp suite/error_test.cpp suite/every_name_test.cpp
  suite/heap_test.cpp suite/main.cpp suite/model_test.cpp suite/ordering_test.cpp
  suite/rma_test.cpp suite/team_test.cpp suite/wait_test.cpp
  suite/qp_test.cpp) # It comes last, so that the other tests run before any QP is created.
conformance_add_objects(conformance_suite -O0 ${suite})

isomem_add_test_program(conformance_host OWN_MAIN
  SOURCES catalogue/host_thunks.cpp host/platform.cpp
  LIBRARIES conformance_harness conformance_suite isomem::sdk)
isomem_add_program(conformance_lifecycle_host tests SOURCES programs/lifecycle.cpp
  LIBRARIES isomem::sdk)
isomem_add_program(conformance_check_names tests SOURCES catalogue/check_names.cpp)
foreach(target conformance_host conformance_lifecycle_host conformance_check_names)
  target_compile_definitions(${target} PRIVATE ISOMEM_NO_CUDA_HEADERS)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

add_library(conformance_sabotage MODULE programs/sabotage.c)
isomem_configure(conformance_sabotage)
target_compile_definitions(conformance_sabotage PRIVATE ISOMEM_NO_CUDA_HEADERS)
target_link_libraries(conformance_sabotage PRIVATE isomem::sdk)
set_target_properties(conformance_sabotage PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${ISOMEM_OUTPUT_DIR}/tests INSTALL_RPATH $ORIGIN/../lib)

if(TARGET isomem_bootstrap_mpi)
  find_package(MPI REQUIRED COMPONENTS C)
  isomem_add_program(conformance_from_mpi tests SOURCES programs/from_mpi.cpp
    LIBRARIES isomem::sdk MPI::MPI_C)
  target_compile_definitions(conformance_from_mpi PRIVATE
    ISOMEM_NO_CUDA_HEADERS OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

set(units programs/first_unit.cu programs/second_unit.cu)
if(ISOMEM_WITH_CUDA)
  # With -rdc, ptxas assembles a kernel's thousands of functions one by one, which is much faster.
  set(kernels gpu/every_name.cu gpu/mixed.cu gpu/every_reduction.cu)
  set_source_files_properties(${kernels} ${units} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_source_files_properties(${kernels} PROPERTIES
    COMPILE_OPTIONS "-maxrregcount=64;-Xcompiler=-O0")
  set_property(SOURCE gpu/every_name.cu gpu/every_reduction.cu APPEND PROPERTY
    COMPILE_OPTIONS -DISOMEM_OUTLINE_CALLS -Xptxas=-O1)
  add_library(conformance_gpu_parts OBJECT
    catalogue/host_thunks.cpp gpu/launch_test.cpp gpu/platform.cpp gpu/every_name.cu gpu/mixed.cu)
  isomem_configure(conformance_gpu_parts)
  isomem_keep_ptx(conformance keep)
  target_compile_options(conformance_gpu_parts PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-O0> "$<$<COMPILE_LANGUAGE:CUDA>:${keep}>")
  target_link_libraries(conformance_gpu_parts PUBLIC isomem::sdk CUDA::cudart_static GTest::gtest)

  set(parts conformance_gpu_parts conformance_harness conformance_suite)
  isomem_add_program(conformance_gpu tests LIBRARIES ${parts})
  isomem_add_program(conformance_gpu_full tests SOURCES gpu/every_reduction.cu LIBRARIES ${parts})
  set_target_properties(conformance_gpu_full PROPERTIES EXCLUDE_FROM_ALL ON)
  set_target_properties(conformance_gpu_parts conformance_gpu conformance_gpu_full PROPERTIES
    CUDA_SEPARABLE_COMPILATION ON ISOMEM_PTX_IS_READ ON)

  add_library(conformance_units SHARED ${units})
  isomem_configure(conformance_units)
  target_compile_definitions(conformance_units PRIVATE BINARY=library)
  target_link_libraries(conformance_units PRIVATE isomem::sdk)
  set_target_properties(conformance_units PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${ISOMEM_OUTPUT_DIR}/tests INSTALL_RPATH $ORIGIN/../lib)

  isomem_add_program(conformance_lifecycle_gpu tests SOURCES programs/lifecycle.cpp ${units}
    LIBRARIES conformance_units isomem::sdk CUDA::cudart_static)
  target_compile_definitions(conformance_lifecycle_gpu PRIVATE BINARY=program WITH_KERNELS)
  set_target_properties(conformance_lifecycle_gpu PROPERTIES
    CUDA_SEPARABLE_COMPILATION ON INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")
endif()

file(GLOB other_tests CONFIGURE_DEPENDS ../api39/*.cpp ../api39/*.cu ../nvlink/*_test.cpp)
isomem_add_test(conformance.names COMMAND conformance_check_names
  catalogue/api-names.txt catalogue/known-gaps.txt
  ${suite} ${units} gpu/launch_test.cpp programs/from_mpi.cpp programs/lifecycle.cpp
  ../modules/gpu_test.cpp ${other_tests})
set_tests_properties(conformance.names PROPERTIES WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

include(Runs.cmake)
