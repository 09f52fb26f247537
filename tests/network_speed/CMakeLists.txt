isomem_add_program(network-speed tests SOURCES floors.cpp network_speed.cpp LIBRARIES isomem::sdk)

function(network_speed_run transport floor)
  isomem_add_test(network_speed.${transport}
    COMMAND $<TARGET_FILE:shmem-run> -n 2 $<TARGET_FILE:network-speed> ${floor}
    ENVIRONMENT NVSHMEM_DISABLE_P2P=1 NVSHMEM_REMOTE_TRANSPORT=${transport} ${ARGN} LABELS full)
  set_tests_properties(network_speed.${transport} PROPERTIES RUN_SERIAL ON)
endfunction()

network_speed_run(tcp socket)
find_program(ISOMEM_UCX_PERFTEST ucx_perftest)
if(TARGET isomem_transport_ucx AND ISOMEM_UCX_PERFTEST)
  network_speed_run(ucx ucx_perftest UCX_TLS=tcp UCX_NET_DEVICES=lo)
else()
  isomem_add_test(network_speed.ucx LABELS full
    COMMAND sh -c "echo Skipped: it needs the ucx transport and ucx_perftest && exit 77")
endif()
