# The calls that NVSHMEM 3.9.1 adds, and how host barriers treat queued work.
isomem_add_test_program(api39_units
  SOURCES earlier_work_test.cpp kernel_rules_test.cpp ${ISOMEM_SOURCE_DIR}/sdk/src/host/earlier_work.cpp
  LIBRARIES isomem::headers isomem::support)
target_include_directories(api39_units PRIVATE ${ISOMEM_SOURCE_DIR}/sdk/src)
target_compile_definitions(api39_units PRIVATE ISOMEM_NO_CUDA_HEADERS ISOMEM_BUILDING_LIBRARY)
isomem_add_test(api39.units COMMAND api39_units)

set(tcp NVSHMEM_REMOTE_TRANSPORT=tcp NVSHMEM_SOCKET_IFNAME=lo)
isomem_add_test_program(api39_host SOURCES host_test.cpp LIBRARIES isomem::sdk)
target_compile_definitions(api39_host PRIVATE ISOMEM_NO_CUDA_HEADERS)
set(program $<TARGET_FILE:api39_host> --gtest_brief=1)
isomem_add_test(api39.host COMMAND shmem-run -n 3 ${program} ENVIRONMENT NVSHMEM_MAX_TEAMS=1)
isomem_add_test(api39.host.two_nodes COMMAND shmem-run -n 3 --nodes 2 ${program}
  ENVIRONMENT NVSHMEM_MAX_TEAMS=1 ${tcp})

if(ISOMEM_WITH_CUDA)
  foreach(name earlier_work kernels)
    isomem_add_test_program(api39_${name} OWN_MAIN SOURCES ${name}.cu LIBRARIES isomem::sdk)
    target_compile_definitions(api39_${name} PRIVATE ISOMEM_LEAN_HEADERS)
  endforeach()
  set(options LABELS gpu TIMEOUT 60 ENVIRONMENT CUDA_MODULE_LOADING=EAGER)

  set(program $<TARGET_FILE:api39_earlier_work>)
  isomem_add_test(api39.earlier_work COMMAND shmem-run -n 4 ${program} ${options})
  isomem_add_test(api39.earlier_work.no_mps COMMAND shmem-run --no-mps -n 4 ${program} ${options})

  set(program $<TARGET_FILE:api39_kernels> --gtest_brief=1)
  isomem_add_test(api39.kernels COMMAND shmem-run -n 2 ${program} ${options})
  isomem_add_test(api39.kernels.two_nodes COMMAND shmem-run -n 3 --nodes 2 ${program}
    ${options} ${tcp})
endif()
