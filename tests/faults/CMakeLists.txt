# Stalls, dead PEs and misuse, through the public API.
find_package(Python3 3.9 REQUIRED)
find_package(Threads REQUIRED)

isomem_add_program(faults-host tests SOURCES deaths.cpp misuse.cpp soaks.cpp stalls.cpp
  starts.cpp stops.cpp
  LIBRARIES isomem::sdk isomem::runtime Threads::Threads)
target_compile_definitions(faults-host PRIVATE ISOMEM_NO_CUDA_HEADERS)
target_compile_options(faults-host PRIVATE -O0 -g1) # Reports name its lines.

function(isomem_add_fault_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;ENVIRONMENT")
  isomem_add_test(faults.${name}
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}_test.py
    LABELS ${arg_LABELS} NEEDS faults-host shmem-run TIMEOUT 900
    ENVIRONMENT PYTHONPATH=${ISOMEM_SOURCE_DIR}/plugins/bootstrap/testing
      ISOMEM_BUILD_DIR=${ISOMEM_OUTPUT_DIR} FAULTS_LIBBACKTRACE=$<BOOL:${ISOMEM_BACKTRACE_LIBRARY}>
      ${arg_ENVIRONMENT})
endfunction()

isomem_add_fault_test(stalls stalls)
isomem_add_fault_test(deaths deaths)
isomem_add_fault_test(starts starts)
isomem_add_fault_test(stops stops)
isomem_add_fault_test(misuse misuse)
isomem_add_fault_test(kills kill ENVIRONMENT FAULTS_RUNS=8)
isomem_add_fault_test(kills.200 kill ENVIRONMENT FAULTS_RUNS=200 LABELS full)

# ThreadSanitizer leaves few addresses.
set(small_heap NVSHMEM_MAX_MEMORY_PER_GPU=1G NVSHMEM_REMOTE_TRANSPORT=tcp)
set(job shmem-run -n 3 --nodes 2 $<TARGET_FILE:faults-host>)
isomem_add_test(faults.cycles COMMAND ${job} cycles 100 ENVIRONMENT ${small_heap})
isomem_add_test(faults.timed COMMAND ${job} timed ENVIRONMENT ${small_heap} LABELS asan tsan_full)
isomem_add_test(faults.threads.mapped COMMAND shmem-run -n 2 $<TARGET_FILE:faults-host> threads
  ENVIRONMENT ${small_heap} LABELS tsan_full)
isomem_add_test(faults.threads.checked_across_nodes COMMAND ${job} threads
  ENVIRONMENT ${small_heap} NVSHMEM_CHECK=1 LABELS asan tsan_full)

if(ISOMEM_WITH_CUDA)
  isomem_add_program(faults-gpu tests SOURCES kernels.cu endings.cu LIBRARIES isomem::sdk Threads::Threads)
  isomem_add_fault_test(kernels kernels LABELS gpu)
  isomem_add_fault_test(endings endings LABELS gpu)
endif()
