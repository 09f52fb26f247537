isomem_add_test_program(heap_test
  SOURCES allocator_test.cpp exchange_test.cpp heap_test.cpp memory_limits_test.cpp pool_test.cpp
          process_test.cpp rollback_test.cpp
  LIBRARIES isomem_heap_objects isomem::testing)
isomem_add_test(heap COMMAND heap_test --gtest_filter=-*Large* LABELS asan tsan_full)
isomem_add_test(heap.large COMMAND heap_test --gtest_filter=*Large* LABELS full)

if(ISOMEM_WITH_CUDA)
  isomem_add_test_program(heap_gpu_test OWN_MAIN
    SOURCES gpu_test.cpp LIBRARIES isomem::heap isomem::testing)
  isomem_add_test(heap.gpu COMMAND heap_gpu_test LABELS gpu)
  set_tests_properties(heap.gpu PROPERTIES RUN_SERIAL ON) # It watches the GPU's free memory.
endif()
