# isomem_add_fake_plugin(SET PATH [MACRO=VALUE...]) builds fake_plugin.c as PATH, whose file name
# gives the plugin's kind and name. The target SET_fake_plugins builds the whole set.
function(isomem_add_fake_plugin set path)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path STEM file)
  string(REGEX MATCH "^isomem_([a-z]+)_(.+)$" _ ${file})
  set(target ${set}_fake_${file})
  add_library(${target} MODULE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fake_plugin.c)
  target_compile_definitions(${target} PRIVATE
    KIND_${CMAKE_MATCH_1} NAME="${CMAKE_MATCH_2}" ${ARGN})
  isomem_configure(${target})
  target_link_libraries(${target} PRIVATE isomem::interfaces)
  # With no unity file for each, clang-tidy is given the source once.
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${folder} UNITY_BUILD OFF)
  if(NOT TARGET ${set}_fake_plugins)
    add_custom_target(${set}_fake_plugins)
  endif()
  add_dependencies(${set}_fake_plugins ${target})
endfunction()
