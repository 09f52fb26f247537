cmake_minimum_required(VERSION 3.24)
project(isomem_ibgda_tests VERSION 1.0.0 LANGUAGES C CXX)
include(../../cmake/Isomem.cmake)
isomem_require(components/runtime plugins/transport/ibgda)
if(NOT TARGET isomem_nic_ibgda)
  return()
endif()

add_library(soft_nic OBJECT
  soft_nic/bus.cpp soft_nic/device.cpp soft_nic/library.cpp soft_nic/sender.cpp soft_nic/wire.cpp)
isomem_configure(soft_nic)
target_compile_options(soft_nic PRIVATE -O1)
target_link_libraries(soft_nic PUBLIC isomem::support isomem_nic_ibgda_objects)

# The real plugin's objects on the software NIC. In NVSHMEM_PLUGIN_PATH it hides the real one.
set(soft_folder ${ISOMEM_OUTPUT_DIR}/tests/plugins/soft_nic)
add_library(ibgda_on_soft_nic MODULE)
isomem_configure(ibgda_on_soft_nic)
isomem_export(ibgda_on_soft_nic isomem_nic_entry)
target_link_libraries(ibgda_on_soft_nic PRIVATE soft_nic isomem_nic_ibgda_objects)
set_target_properties(ibgda_on_soft_nic PROPERTIES
  PREFIX "" OUTPUT_NAME isomem_nic_ibgda LIBRARY_OUTPUT_DIRECTORY ${soft_folder})

isomem_add_test_program(ibgda_test
  SOURCES atomic_test.cpp encoder_test.cpp job.cpp queue_test.cpp start_test.cpp
  LIBRARIES soft_nic isomem_nic_ibgda_objects isomem_runtime_objects isomem::testing)
isomem_add_test(ibgda COMMAND ibgda_test LABELS ibgda asan tsan)
