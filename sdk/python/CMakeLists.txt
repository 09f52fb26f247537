# The Python package. A build has it in python/isomem, and a wheel has the whole prefix in it.
if(SKBUILD)
  set(needed REQUIRED)
else()
  set(needed QUIET)
  if(NOT Python_EXECUTABLE AND EXISTS ${ISOMEM_OUTPUT_DIR}/venv/bin/python)
    set(Python_EXECUTABLE ${ISOMEM_OUTPUT_DIR}/venv/bin/python) # tools/quickstart makes it.
  endif()
endif()
if(Python_EXECUTABLE OR SKBUILD)
  find_package(Python 3.11 ${needed} COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG ${needed})
endif()
set(site ${ISOMEM_OUTPUT_DIR}/python)

# isomem_add_python_test(NAME FILE... [LABELS ...]): runs pytest on those files of tests/.
function(isomem_add_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LABELS")
  list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/tests/)
  set(command ${Python_EXECUTABLE} -m pytest -p no:cacheprovider -rs ${arg_UNPARSED_ARGUMENTS})
  if(NOT nanobind_FOUND)
    set(command sh -c "echo Skipped: it needs Python 3.11 or later with its headers and nanobind && exit 77")
  endif()
  isomem_add_test(${name} COMMAND ${command} LABELS ${arg_LABELS} TIMEOUT 1800
    ENVIRONMENT PYTHONPATH=${site} PYTHONPYCACHEPREFIX=${ISOMEM_OUTPUT_DIR}/pycache)
endfunction()

if(ISOMEM_BUILD_TESTS)
  isomem_add_python_test(python.api test_arrays.py test_collectives.py test_one_sided.py)
  isomem_add_python_test(python.behaviour test_behaviour.py test_programs.py)
  isomem_add_python_test(python.sanitizer test_sanitizer.py::test_python
    test_sanitizer.py::test_a_report_names_the_lines_of_both_calls
    test_sanitizer.py::test_a_new_team_has_no_arrivals_of_an_earlier_one
    test_sanitizer.py::test_operands_may_be_dropped_in_flight
    test_sanitizer.py::test_a_destructor_may_call_as_python_exits)
  isomem_add_python_test(python.sanitizer.triton test_sanitizer.py::test_triton LABELS full gpu)
  isomem_add_python_test(python.gpu test_gpu.py LABELS full gpu)
  isomem_add_python_test(python.pytorch test_beside_pytorch.py LABELS full)
  isomem_add_python_test(python.triton test_triton_compiles.py LABELS full)
  isomem_add_python_test(python.triton.gpu test_triton_gpu.py LABELS full gpu)
  isomem_add_python_test(python.torch test_torch_operators.py::test_cpu
    test_torch_operators.py::test_example_on_cpu test_torch_backend.py::test_cpu
    test_torch_backend.py::test_cpu_on_two_nodes LABELS full)
  isomem_add_python_test(python.torch.gpu test_torch_operators.py::test_gpu
    test_torch_operators.py::test_example_on_gpu test_torch_backend.py::test_gpu
    test_torch_backend.py::test_gpu_on_two_nodes LABELS full gpu)
  isomem_add_python_test(python.wheel test_wheel.py LABELS full)
endif()

if(NOT nanobind_FOUND)
  return()
endif()

add_subdirectory(pytorch)

if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(isomem_python ${abi} NB_SUPPRESS_WARNINGS NB_DOMAIN isomem
  src/collectives.cpp src/gpu.cpp src/guard.cpp src/host_remains.cpp src/in_flight.cpp src/job.cpp
  src/module.cpp src/operand.cpp src/reductions.cpp src/staging.cpp src/transfers.cpp src/view.cpp)
get_target_property(nanobind_library isomem_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX ^nanobind)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD ${ISOMEM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(${nanobind_library} PRIVATE $<$<CONFIG:Release>:-Os>) # This shortens its build.
isomem_configure(isomem_python)
target_compile_definitions(isomem_python PRIVATE ISOMEM_NO_CUDA_HEADERS)
target_link_libraries(isomem_python PRIVATE isomem::sdk isomem::runtime isomem::heap isomem::support)
# A RUNPATH would let LD_LIBRARY_PATH pair the module with another Isomem than the package's own.
target_link_options(isomem_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(isomem_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${site}/isomem INSTALL_RPATH $ORIGIN/lib)

if(SKBUILD)
  install(TARGETS isomem_python LIBRARY DESTINATION . COMPONENT python)
  # This runs after the rules of all other folders.
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL
    install SCRIPT ${ISOMEM_SOURCE_DIR}/sdk/python/ReplaceLinks.cmake COMPONENT python)
  return()
endif()

file(MAKE_DIRECTORY ${site}/isomem)
file(GLOB sources CONFIGURE_DEPENDS isomem/*)
foreach(source IN LISTS sources ITEMS ${ISOMEM_OUTPUT_DIR}/lib ${ISOMEM_OUTPUT_DIR}/bin)
  cmake_path(GET source FILENAME name)
  if(NOT name STREQUAL __pycache__)
    file(CREATE_LINK ${source} ${site}/isomem/${name} SYMBOLIC)
  endif()
endforeach()
foreach(part interfaces components/core components/support sdk)
  list(APPEND headers ${ISOMEM_SOURCE_DIR}/${part}/include)
endforeach()
add_custom_target(isomem_python_headers
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${headers} ${site}/isomem/include)
add_dependencies(isomem_python isomem_python_headers)
