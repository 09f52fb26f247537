# The kinds of target that the tree is made of.

# Brings in another project of the tree, by its folder, unless the build has it already.
function(isomem_require)
  foreach(folder IN LISTS ARGN)
    get_property(added GLOBAL PROPERTY ISOMEM_ADDED_${folder})
    if(NOT added AND NOT "${ISOMEM_SOURCE_DIR}/${folder}" STREQUAL CMAKE_SOURCE_DIR)
      set_property(GLOBAL PROPERTY ISOMEM_ADDED_${folder} ON)
      if(NOT ISOMEM_WHOLE_TREE)
        set(ISOMEM_BUILD_TESTS OFF) # A project built alone runs only its own tests.
      endif()
      add_subdirectory(${ISOMEM_SOURCE_DIR}/${folder} ${ISOMEM_OUTPUT_DIR}/projects/${folder})
    endif()
  endforeach()
endfunction()

# Gives a compiled target the project's language level, warnings and sanitizers.
function(isomem_configure target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 99 CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF CUDA_STANDARD 17
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ${ISOMEM_UNITY} UNITY_BUILD_BATCH_SIZE 0
    BUILD_WITH_INSTALL_RPATH ON)
  set(host $<COMPILE_LANGUAGE:C,CXX>)
  # Designated initialisers leave the other fields zero on purpose, and reductions must round
  # each step as the GPU does.
  target_compile_options(${target} PRIVATE
    $<${host}:-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off>
    $<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<BOOL:${ISOMEM_UNITY}>>:-Wno-subobject-linkage>
    $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>)
  # A project that embeds Isomem may have chosen no build type.
  target_compile_options(${target} PRIVATE $<$<AND:${host},$<CONFIG:>>:-O2>)
  if(ISOMEM_WERROR)
    target_compile_options(${target} PRIVATE
      $<${host}:-Werror> $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
  endif()
  if(ISOMEM_QUICK_CUDA)
    # The test ptx.scopes has to read the code that users get.
    set(is_read $<BOOL:$<TARGET_PROPERTY:ISOMEM_PTX_IS_READ>>)
    target_compile_options(${target} PRIVATE
      $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<NOT:${is_read}>>:--Ofast-compile=max>)
  endif()
  if(ISOMEM_SANITIZE)
    target_compile_options(${target} PRIVATE
      $<${host}:-fsanitize=${ISOMEM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer>)
    target_link_options(${target} PRIVATE -fsanitize=${ISOMEM_SANITIZE})
  endif()
  if(ISOMEM_SANITIZE MATCHES address)
    # The checks are function calls rather than inlined, which compiles in a quarter less time.
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fsanitize-address-outline-instrumentation>)
  endif()
  target_compile_definitions(${target} PRIVATE
    ISOMEM_PROJECT_VERSION="${PROJECT_VERSION}" ISOMEM_LEAN_HEADERS)
endfunction()

# Exports the symbols that match PATTERNS, under this project's symbol version, and nothing else.
function(isomem_export target)
  string(TOUPPER ${PROJECT_NAME}_${PROJECT_VERSION_MAJOR}.0 node)
  list(JOIN ARGN "; " patterns)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  set(later_nodes $<TARGET_PROPERTY:${target},ISOMEM_LATER_NODES>)
  file(GENERATE OUTPUT ${script}
    CONTENT "${node} { global: ${patterns}; local: *; };\n${later_nodes}")
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:--as-needed)
  if(NOT ISOMEM_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# isomem_export_since(TARGET MINOR NAME...): the functions that a minor version, such as 1.1, adds.
# The dynamic loader then refuses to run their callers on an older library.
function(isomem_export_since target minor)
  string(TOUPPER ${PROJECT_NAME}_${minor} node)
  list(JOIN ARGN "; " names)
  set_property(TARGET ${target} APPEND_STRING PROPERTY ISOMEM_LATER_NODES
    "${node} { global: ${names}; };\n")
endfunction()

# isomem_keep_ptx(NAME VARIABLE): sets VARIABLE to the options with which nvcc leaves its PTX in
# ptx/NAME of the build, where the test ptx.scopes reads it.
function(isomem_keep_ptx name variable)
  set(folder ${ISOMEM_OUTPUT_DIR}/ptx/${name})
  file(MAKE_DIRECTORY ${folder})
  set_property(GLOBAL APPEND PROPERTY ISOMEM_PTX_FOLDERS ${folder})
  set(${variable} --keep --keep-dir=${folder} PARENT_SCOPE)
endfunction()

# isomem::NAME, for the headers in this project's include/, which are installed.
function(isomem_add_headers name)
  add_library(isomem_${name} INTERFACE)
  add_library(isomem::${name} ALIAS isomem_${name})
  target_include_directories(isomem_${name} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
  install(DIRECTORY include/ DESTINATION include COMPONENT development)
endfunction()

# isomem_add_component(NAME SOURCES ... [LIBRARIES ...] [EXPORTS PATTERN...])
# Makes libisomem_NAME.so (isomem::NAME), and isomem_NAME_objects for its unit tests to link.
function(isomem_add_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;EXPORTS")
  set(target isomem_${name})
  add_library(${target}_objects OBJECT ${arg_SOURCES})
  isomem_configure(${target}_objects)
  target_include_directories(${target}_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/src)
  target_link_libraries(${target}_objects PUBLIC isomem::interfaces ${arg_LIBRARIES})

  add_library(${target} SHARED)
  add_library(isomem::${name} ALIAS ${target})
  isomem_configure(${target})
  target_link_libraries(${target} PRIVATE ${target}_objects PUBLIC isomem::interfaces)
  if(NOT arg_EXPORTS)
    set(arg_EXPORTS isomem_${name}*)
  endif()
  isomem_export(${target} ${arg_EXPORTS})
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${ISOMEM_OUTPUT_DIR}/lib INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development)
endfunction()

# isomem_add_plugin(KIND NAME SOURCES ... [LIBRARIES ...] [PACKAGE NAME] [FOR_TESTS])
# Makes lib/isomem/isomem_KIND_NAME.so, and isomem_KIND_NAME_objects for its unit tests to link.
# PACKAGE is for a plugin with an outside dependency. FOR_TESTS puts it in tests/plugins instead.
function(isomem_add_plugin kind name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "FOR_TESTS" "PACKAGE" "SOURCES;LIBRARIES")
  set(target isomem_${kind}_${name})
  add_library(${target}_objects OBJECT ${arg_SOURCES})
  isomem_configure(${target}_objects)
  isomem_require(plugins/common)
  target_include_directories(${target}_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/src)
  target_link_libraries(${target}_objects PUBLIC isomem::plugin_common ${arg_LIBRARIES})

  add_library(${target} MODULE)
  isomem_configure(${target})
  target_link_libraries(${target} PRIVATE ${target}_objects)
  isomem_export(${target} isomem_${kind}_entry)
  set_target_properties(${target} PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON)
  if(arg_FOR_TESTS)
    set_target_properties(${target} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${ISOMEM_OUTPUT_DIR}/tests/plugins)
    return()
  endif()
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${ISOMEM_OUTPUT_DIR}/lib/isomem)
  if(NOT arg_PACKAGE)
    set(arg_PACKAGE runtime)
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION lib/isomem COMPONENT ${arg_PACKAGE})
endfunction()

# isomem_add_program(NAME FOLDER SOURCES ... [LIBRARIES ...]): an executable in FOLDER of the build.
function(isomem_add_program name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  isomem_configure(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${ISOMEM_OUTPUT_DIR}/${folder} INSTALL_RPATH $ORIGIN/../lib)
endfunction()

# isomem_add_tool(NAME SOURCES ... [LIBRARIES ...]): an installed program in bin/.
function(isomem_add_tool name)
  isomem_add_program(${name} bin ${ARGN})
  install(TARGETS ${name} RUNTIME DESTINATION bin COMPONENT tools)
endfunction()
