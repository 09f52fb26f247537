cmake_minimum_required(VERSION 3.24)
project(isomem_transport_tests VERSION 2.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(plugins/transport/ibrc plugins/transport/libfabric plugins/transport/ucx
  plugins/bootstrap/uid tests/transport/chaos tools/shmem-plugin-check tools/shmem-run sdk)

# plugin_check(NAME TARGET [LAUNCHER ...] [OPTIONS ...] [ENVIRONMENT ...] [LABELS ...])
function(plugin_check name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LAUNCHER;OPTIONS;ENVIRONMENT;LABELS")
  if(TARGET ${target})
    isomem_add_test(plugin_check.${name} LABELS ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT}
      COMMAND ${arg_LAUNCHER} $<TARGET_FILE:shmem-plugin-check> ${arg_OPTIONS} $<TARGET_FILE:${target}>)
  endif()
endfunction()

# script_test(NAME SCRIPT [ARGUMENTS ...] [LABELS ...])
function(script_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "ARGUMENTS;LABELS")
  isomem_add_test(transport.${name} LABELS ${arg_LABELS} TIMEOUT 1800
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}_test.sh ${ISOMEM_OUTPUT_DIR} ${arg_ARGUMENTS})
endfunction()

plugin_check(tcp isomem_transport_tcp OPTIONS --strict LABELS asan)
plugin_check(tcp.striped isomem_transport_tcp OPTIONS --strict ENVIRONMENT NVSHMEM_SOCKET_THREADS=2)
plugin_check(chaos isomem_transport_chaos OPTIONS --strict)
foreach(mode send ordered)
  plugin_check(chaos.${mode} isomem_transport_chaos OPTIONS --strict
    ENVIRONMENT ISOMEM_CHAOS_MODE=${mode} LABELS full)
endforeach()
# Not strict: over TCP, UCX itself checks no address.
plugin_check(ucx isomem_transport_ucx ENVIRONMENT UCX_TLS=tcp UCX_NET_DEVICES=lo)
# Its tcp provider takes a while to open, and every check opens it anew.
set(provider NVSHMEM_LIBFABRIC_PROVIDER=tcp)
plugin_check(libfabric isomem_transport_libfabric ENVIRONMENT ${provider}
  OPTIONS --strict --only=send --only=wake --only=put --only=many --only=leave --only=bounds)
plugin_check(libfabric.all isomem_transport_libfabric OPTIONS --strict ENVIRONMENT ${provider}
  LABELS full)

# Over the model of EFA and Slingshot, whose NICs reorder all that they may.
foreach(provider efa cxi)
  plugin_check(libfabric.${provider} isomem_transport_libfabric OPTIONS --strict LABELS full
    ENVIRONMENT LD_LIBRARY_PATH=${ISOMEM_OUTPUT_DIR}/tests/libfabric-model
      MODEL_FI_PROVIDER=${provider} MODEL_FI_NICS=4)
endforeach()

plugin_check(uid isomem_bootstrap_uid OPTIONS --strict)
plugin_check(run isomem_bootstrap_run LAUNCHER $<TARGET_FILE:shmem-run> -n 3 OPTIONS --strict)
script_test(checker checker)

isomem_add_program(ring_job tests SOURCES ring_job.cpp LIBRARIES isomem::sdk)
target_compile_definitions(ring_job PRIVATE ISOMEM_NO_CUDA_HEADERS)
script_test(routes routes)
isomem_add_program(unchanged_process tests SOURCES unchanged_process.cpp
  LIBRARIES isomem::sdk ${CMAKE_DL_LIBS})
target_compile_definitions(unchanged_process PRIVATE ISOMEM_NO_CUDA_HEADERS)
if(TARGET isomem_transport_ucx)
  script_test(passed_over.ucx passed_over ARGUMENTS libucp.so.0)
endif()
if(TARGET isomem_transport_libfabric)
  script_test(passed_over.libfabric passed_over ARGUMENTS libfabric.so.1)
endif()
isomem_add_program(listening_sockets tests SOURCES listening_sockets.cpp LIBRARIES isomem::sdk)
target_compile_definitions(listening_sockets PRIVATE ISOMEM_NO_CUDA_HEADERS)
script_test(sockets sockets)
script_test(templates templates ARGUMENTS ${CMAKE_COMMAND})
isomem_require(plugins/bootstrap/pmi plugins/bootstrap/pmix)
script_test(slurm slurm LABELS full)
script_test(hosts.tcp hosts ARGUMENTS tcp)
foreach(transport ucx libfabric)
  if(TARGET isomem_transport_${transport})
    script_test(hosts.${transport} hosts ARGUMENTS ${transport} LABELS full)
  endif()
endforeach()
if(TARGET isomem_transport_ibrc)
  isomem_require(tests/conformance)
  script_test(soft_roce soft_roce ARGUMENTS quick LABELS full)
  script_test(soft_roce.all soft_roce ARGUMENTS full LABELS full)
endif()
