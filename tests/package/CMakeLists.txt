cmake_minimum_required(VERSION 3.24)
project(isomem_package_tests VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
if(NOT ISOMEM_WHOLE_TREE)
  message(FATAL_ERROR "These tests install and package the whole tree; build them from its top")
endif()
if(ISOMEM_WITH_CUDA)
  set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE})
endif()

# package_tests(SCRIPT LABEL CHECK...)
function(package_tests script label)
  cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_folder)
  foreach(check IN LISTS ARGN)
    isomem_add_test(package.${check} LABELS ${label} TIMEOUT 1800
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}_test.sh ${CMAKE_BINARY_DIR} ${check} ${nvcc})
    set_tests_properties(package.${check} PROPERTIES
      ENVIRONMENT_MODIFICATION PATH=path_list_append:${cmake_folder})
  endforeach()
endfunction()

package_tests(prefix "" plain headers cmake)
package_tests(prefix full cmake_clang)
if(ISOMEM_WITH_CUDA)
  package_tests(prefix "" makefile)
  package_tests(prefix full cmake_cuda)
endif()
package_tests(source "" fetch_configure components_alone)
package_tests(source full plugins_alone fetch without_cuda without_unity)
package_tests(packages "" deb rpm)
package_tests(packages full lintian clean_root)

# It builds more targets of the next minor version, in the build folder of the ABI tests.
set_tests_properties(package.clean_root PROPERTIES RUN_SERIAL ON FIXTURES_REQUIRED minor)
