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

# isomem_add_test(NAME COMMAND ... [LABELS ...] [ENVIRONMENT A=B ...] [TIMEOUT SECONDS]
#                 [NEEDS TARGET...])
# Exit code 77 means skipped. Labels: "full" is left to `quickstart test --full`, "gpu" needs one,
# "asan" and "tsan" are run again under those sanitizers, and "tsan_full" only with --full. Those
# builds make only the targets and plugins that such a test names in COMMAND, ENVIRONMENT or NEEDS,
# and what these depend on.
function(isomem_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;LABELS;ENVIRONMENT;NEEDS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  list(PREPEND arg_ENVIRONMENT ISOMEM_CONF_FILES=) # Ignore this machine's configuration files.
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}"
    TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77)
  string(REGEX MATCHALL "[A-Za-z0-9_-]+" words "${arg_COMMAND};${arg_ENVIRONMENT};${arg_NEEDS}")
  foreach(label IN LISTS arg_LABELS)
    set_property(GLOBAL APPEND PROPERTY ISOMEM_WORDS_OF_${label}_TESTS ${words})
  endforeach()
endfunction()

# Makes LABEL_tests, which builds what the tests with that label need.
function(isomem_add_label_target label)
  add_custom_target(${label}_tests)
  get_property(words GLOBAL PROPERTY ISOMEM_WORDS_OF_${label}_TESTS)
  if("shmem-run" IN_LIST words)
    list(APPEND words run tcp) # Any job may load these without naming them.
  endif()
  list(REMOVE_DUPLICATES words)
  foreach(word IN LISTS words)
    foreach(target ${word} isomem_bootstrap_${word} isomem_transport_${word})
      if(TARGET ${target})
        add_dependencies(${label}_tests ${target})
      endif()
    endforeach()
  endforeach()
endfunction()

# A test may name a target that comes later, so these wait until all are known.
if(ISOMEM_BUILD_TESTS AND CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  cmake_language(DEFER CALL isomem_add_label_target asan)
  cmake_language(DEFER CALL isomem_add_label_target tsan)
  cmake_language(DEFER CALL isomem_add_label_target tsan_full)
endif()
