# How tests are built and registered.
if(ISOMEM_BUILD_TESTS)
  enable_testing()
endif()

# isomem_add_test_program(NAME SOURCES ... [LIBRARIES ...] [OWN_MAIN]): a GoogleTest program in tests/.
function(isomem_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OWN_MAIN" "" "SOURCES;LIBRARIES")
  find_package(GTest REQUIRED)
  find_package(Threads REQUIRED)
  if(NOT arg_OWN_MAIN)
    list(APPEND arg_LIBRARIES GTest::gtest_main)
  endif()
  isomem_add_program(${name} tests SOURCES ${arg_SOURCES}
    LIBRARIES ${arg_LIBRARIES} GTest::gtest Threads::Threads)
  # Test bodies are not worth the optimiser's time.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:C,CXX>:-O0>)
endfunction()

# isomem_add_test(NAME COMMAND ... [LABELS ...] [ENVIRONMENT A=B ...] [TIMEOUT SECONDS])
# Exit code 77 means skipped. Labels: "full" is left to `quickstart test --full`, "gpu" needs one,
# "asan" and "tsan" are run again under those sanitizers.
function(isomem_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}"
    TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77)
endfunction()
