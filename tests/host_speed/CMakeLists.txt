if(TARGET isomem_bootstrap_mpi)
  find_package(MPI REQUIRED COMPONENTS C)
  isomem_add_program(host-speed tests SOURCES host_speed.cpp LIBRARIES isomem::sdk MPI::MPI_C)
  target_compile_definitions(host-speed PRIVATE
    ISOMEM_NO_CUDA_HEADERS OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  add_dependencies(host-speed isomem_bootstrap_mpi)
  isomem_add_test(host_speed COMMAND ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:host-speed>
    ENVIRONMENT OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_osc=sm
                OMPI_MCA_hwloc_base_use_hwthreads_as_cpus=1 OMPI_MCA_oob_tcp_if_include=lo
                OMPI_MCA_btl=self,vader
    LABELS full)
  set_tests_properties(host_speed PROPERTIES RUN_SERIAL ON)
else()
  isomem_add_test(host_speed COMMAND sh -c "echo Skipped: it needs MPI && exit 77" LABELS full)
endif()
