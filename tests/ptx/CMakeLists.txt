# Reads the PTX of the library's kernels and of the tests that call every device function.
if(NOT ISOMEM_WITH_CUDA)
  isomem_add_test(ptx.scopes COMMAND sh -c "echo Skipped: no CUDA Toolkit && exit 77")
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
isomem_require(sdk tests/conformance tests/tiles)
get_property(folders GLOBAL PROPERTY ISOMEM_PTX_FOLDERS)
isomem_add_test(ptx.scopes COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/scopes_test.py
  ${CUDAToolkit_NVCC_EXECUTABLE} ${folders})
