# Profiles of whole jobs, read back as a user's tools would read them.
find_package(Python3 3.10 REQUIRED)
find_package(Threads REQUIRED)

function(isomem_add_profile_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PYTHON" "LABELS")
  if(NOT EXISTS "${arg_PYTHON}")
    set(arg_PYTHON ${Python3_EXECUTABLE})
  endif()
  isomem_add_test(profile.${name}
    COMMAND ${arg_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py
    LABELS ${arg_LABELS}
    ENVIRONMENT PYTHONPATH=${ISOMEM_SOURCE_DIR}/plugins/bootstrap/testing
      ISOMEM_BUILD_DIR=${ISOMEM_OUTPUT_DIR})
endfunction()

isomem_add_program(profiled-host tests SOURCES scenarios.cpp LIBRARIES isomem::sdk Threads::Threads)
target_compile_definitions(profiled-host PRIVATE ISOMEM_NO_CUDA_HEADERS)
target_compile_options(profiled-host PRIVATE -O0)
isomem_add_profile_test(contents)
isomem_add_profile_test(endings)
isomem_add_profile_test(viewers LABELS full PYTHON ${CMAKE_BINARY_DIR}/venv/bin/python)

# ThreadSanitizer leaves few addresses.
isomem_add_test(profile.threads LABELS asan tsan_full
  COMMAND shmem-run -n 2 --profile threads-profile $<TARGET_FILE:profiled-host> threads
  ENVIRONMENT NVSHMEM_MAX_MEMORY_PER_GPU=1G NVSHMEM_PROFILE_EVENTS=2000)

if(ISOMEM_WITH_CUDA)
  add_library(nvtx_spy MODULE nvtx_spy.c)
  isomem_configure(nvtx_spy)
  target_include_directories(nvtx_spy SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(nvtx_spy PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${ISOMEM_OUTPUT_DIR}/tests)
  isomem_add_profile_test(nvtx)

  isomem_add_program(profiled-gpu tests SOURCES kernels.cu LIBRARIES isomem::sdk)
  isomem_add_profile_test(gpu LABELS gpu)
endif()
