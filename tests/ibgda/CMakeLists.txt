cmake_minimum_required(VERSION 3.24)
project(isomem_ibgda_tests VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(components/ibgda plugins/nic/mlx5)
if(ISOMEM_WITH_CUDA)
  isomem_enable_cuda()
endif()
if(NOT TARGET isomem_nic_ibgda)
  return()
endif()

# The software NIC must reach GPU memory while kernels wait for it, as the proxy must, so it
# compiles the proxy's copier.
set(proxy_sources ${ISOMEM_SOURCE_DIR}/components/proxy/src)
add_library(soft_nic OBJECT
  soft_nic/bus.cpp soft_nic/device.cpp soft_nic/gpu_memory.cpp soft_nic/requester.cpp
  soft_nic/verbs.cpp soft_nic/wire.cpp ${proxy_sources}/cuda/copier.cpp
  ${proxy_sources}/cuda/copy_kernel.cpp)
if(ISOMEM_WITH_CUDA)
  include(../../cmake/IsomemKernels.cmake)
  isomem_embed_kernels(soft_nic isomem_proxy_copy_image ../../components/proxy/src/cuda/copy_kernel.cu)
endif()
isomem_configure(soft_nic)
target_include_directories(soft_nic PRIVATE ${proxy_sources})
target_compile_options(soft_nic PRIVATE -O1)
target_link_libraries(soft_nic PUBLIC isomem::core isomem::support isomem_nic_ibgda_objects)

# The real plugin's objects, linked to the software NIC in place of rdma-core. With its folder in
# NVSHMEM_PLUGIN_PATH, a job loads it instead of the real one.
set(soft_folder ${ISOMEM_OUTPUT_DIR}/tests/plugins/soft_nic)
add_library(ibgda_on_soft_nic MODULE)
isomem_configure(ibgda_on_soft_nic)
isomem_export(ibgda_on_soft_nic isomem_nic_entry)
target_link_libraries(ibgda_on_soft_nic PRIVATE soft_nic isomem_nic_ibgda_objects)
set_target_properties(ibgda_on_soft_nic PROPERTIES
  PREFIX "" OUTPUT_NAME isomem_nic_ibgda LIBRARY_OUTPUT_DIRECTORY ${soft_folder})

isomem_add_test_program(ibgda_test
  SOURCES atomic_test.cpp created_queues_test.cpp failure_test.cpp first_use_test.cpp job.cpp
    ordering_test.cpp scale_test.cpp send_queue_test.cpp start_test.cpp
  LIBRARIES soft_nic isomem_nic_ibgda_objects isomem_ibgda_objects isomem::testing)
isomem_add_test(ibgda COMMAND ibgda_test LABELS ibgda asan tsan_full)

if(NOT COMMAND conformance_run)
  return()
endif()

set(enabled NVSHMEM_IB_ENABLE_IBGDA=1 NVSHMEM_REMOTE_TRANSPORT=tcp NVSHMEM_SOCKET_IFNAME=lo)
set(fallback "all PEs use the proxy")

# The runs with the cpu handler also connect their QPs on first use, and give each PE two NICs.
set(with_cpu NVSHMEM_IBGDA_EAGER_PES=0 NVSHMEM_IBGDA_ENABLE_MULTI_PORT=1 SOFT_NIC_COUNT=2)

# ibgda_run(NAME PROGRAM PES HANDLER [what conformance_run takes])
# The suite would also pass over the proxy, so the warning of a fallback fails the test.
function(ibgda_run name program pes handler)
  conformance_run(ibgda.${name} ${program} ${pes} ${ARGN} LABELS ibgda
    SETTINGS ${enabled} NVSHMEM_PLUGIN_PATH=${soft_folder} NVSHMEM_IBGDA_NIC_HANDLER=${handler}
      ${with_${handler}})
  set_tests_properties(conformance.ibgda.${name} PROPERTIES
    FAIL_REGULAR_EXPRESSION "${fallback};IBGDA cannot register;uses one NIC;IBGDA could not")
endfunction()

set(unmapped SETTINGS NVSHMEM_DISABLE_P2P=1)
foreach(handler gpu cpu)
  ibgda_run(host.${handler}_rings host 2 ${handler} ${unmapped}
    FILTER -Full*:Teams.TheLimit*)
  ibgda_run(host.${handler}_rings.short_queues host 3 ${handler} NODES 2 LABELS full
    SETTINGS NVSHMEM_QP_DEPTH=4 NVSHMEM_IBGDA_NUM_RC_PER_PE=3)
  if(ISOMEM_WITH_CUDA)
    ibgda_run(gpu.${handler}_rings gpu 2 ${handler} ${unmapped})
    ibgda_run(gpu.${handler}_rings.short_queues gpu 3 ${handler} NODES 2 LABELS full
      SETTINGS NVSHMEM_QP_DEPTH=4 NVSHMEM_IBGDA_NUM_RC_PER_PE=3)
  endif()
endforeach()

# The real plugin on the real rdma-core finds no NIC, and the job falls back with one warning.
conformance_run(ibgda.fallback host 3 NODES 2 FILTER Ordering.* LABELS ibgda
  SETTINGS ${enabled} NVSHMEM_HCA_LIST=no_such_nic)
set_tests_properties(conformance.ibgda.fallback PROPERTIES
  PASS_REGULAR_EXPRESSION "${fallback}.*PASSED" FAIL_REGULAR_EXPRESSION "${fallback}.*${fallback};[Ff]ailed|FAILED")

# A PE is killed, and the other two resume and reduce without it.
if(TARGET faults-host)
  isomem_add_test(ibgda.outlives_a_peer LABELS ibgda
    COMMAND shmem-run -n 3 --nodes 3 --keep-going $<TARGET_FILE:faults-host> survives
    ENVIRONMENT ${enabled} NVSHMEM_PLUGIN_PATH=${soft_folder})
  set_tests_properties(ibgda.outlives_a_peer PROPERTIES
    PASS_REGULAR_EXPRESSION "sum to 20.*sum to 20" FAIL_REGULAR_EXPRESSION "${fallback};WRONG")
endif()
