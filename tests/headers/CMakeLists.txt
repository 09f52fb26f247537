cmake_minimum_required(VERSION 3.24)
project(isomem_headers_tests VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(sdk)

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
set(test ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/headers_test.py)
set(compilers CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER})
isomem_add_test(headers.host COMMAND ${test} Host ENVIRONMENT ${compilers})
if(ISOMEM_WITH_CUDA)
  isomem_add_test(headers.nvcc COMMAND ${test} Nvcc
    ENVIRONMENT ${compilers} NVCC=${CUDAToolkit_NVCC_EXECUTABLE})

  # tools/quickstart installs CUDA 12.8 and Clang 22. Older versions of Clang do not know CUDA 13.
  function(headers_compiler_test name class compiler)
    isomem_add_test(headers.${name}
      COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/compilers_test.py ${class}
      ENVIRONMENT NVCC=${CUDAToolkit_NVCC_EXECUTABLE} COMPILER=${compiler})
  endfunction()
  headers_compiler_test(neighbours Nvcc ${CUDAToolkit_NVCC_EXECUTABLE})
  headers_compiler_test(cuda_12_8 OldNvcc ${ISOMEM_OUTPUT_DIR}/cuda-12.8/bin/nvcc)
  headers_compiler_test(clang Clang clang++-22)
else()
  isomem_add_test(headers.nvcc COMMAND sh -c "echo Skipped: no CUDA Toolkit && exit 77")
endif()

add_library(headers_other_library SHARED other_library.c)
isomem_configure(headers_other_library)
isomem_export(headers_other_library nvshmem*)
foreach(side ours theirs)
  add_library(headers_extension_${side} MODULE extension.c)
  isomem_configure(headers_extension_${side})
  target_compile_definitions(headers_extension_${side} PRIVATE ISOMEM_NO_CUDA_HEADERS)
  set_target_properties(headers_extension_${side} PROPERTIES BUILD_WITH_INSTALL_RPATH OFF)
endforeach()
target_link_libraries(headers_extension_ours PRIVATE isomem::sdk)
target_link_libraries(headers_extension_theirs PRIVATE isomem::headers headers_other_library)
isomem_add_test(headers.extension
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/extension_test.py
    $<TARGET_FILE:headers_extension_ours> $<TARGET_FILE:headers_extension_theirs>)
