# The header promises C++17.
isomem_add_test_program(cpp_host OWN_MAIN SOURCES host_test.cpp LIBRARIES isomem::sdk)
set_target_properties(cpp_host PROPERTIES CXX_STANDARD 17)
target_compile_definitions(cpp_host PRIVATE ISOMEM_NO_CUDA_HEADERS)
isomem_add_test(cpp.host COMMAND shmem-run -n 3 $<TARGET_FILE:cpp_host> LABELS asan)
isomem_add_test(cpp.host.two_nodes COMMAND shmem-run -n 3 --nodes 2 $<TARGET_FILE:cpp_host>)

if(ISOMEM_WITH_CUDA)
  isomem_add_program(cpp_gpu tests SOURCES gpu_test.cu LIBRARIES isomem::sdk)
  target_compile_options(cpp_gpu PRIVATE --extended-lambda)
  isomem_add_test(cpp.gpu COMMAND shmem-run -n 2 $<TARGET_FILE:cpp_gpu> LABELS gpu)
endif()
