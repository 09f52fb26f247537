# isomem::json: Boost.JSON, compiled once and linked statically, so that no package needs a Boost
# library at run time. It is apart from the rest of support, which needs no Boost and no compiling.
isomem_require(components/support)
find_package(Boost 1.75 CONFIG REQUIRED)

add_library(isomem_json STATIC json.cpp)
add_library(isomem::json ALIAS isomem_json)
isomem_configure(isomem_json)
target_include_directories(isomem_json PUBLIC include)
target_link_libraries(isomem_json PUBLIC isomem::support Boost::headers)
target_compile_options(isomem_json PRIVATE $<$<CONFIG:Release>:-O1>) # It builds sooner.

if(ISOMEM_BUILD_TESTS)
  isomem_add_test_program(json_test SOURCES json_test.cpp LIBRARIES isomem::json)
  isomem_add_test(support.json COMMAND json_test LABELS asan)
endif()
