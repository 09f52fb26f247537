# Kernels as an image inside a library. The driver loads that, so no CUDA runtime is linked.

# isomem_embed_kernels(TARGET SYMBOL SOURCE), after isomem_enable_cuda.
function(isomem_embed_kernels target symbol source)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.fatbin)
  isomem_keep_ptx(${target}.${symbol} flags)
  list(APPEND flags -std=c++17 --threads 0 $<$<BOOL:${ISOMEM_WERROR}>:-Werror=all-warnings>)
  foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
    string(REGEX MATCH "^[0-9]+[a-z]?" number ${architecture})
    if(NOT architecture MATCHES "-virtual$")
      list(APPEND flags -gencode=arch=compute_${number},code=sm_${number})
    endif()
    if(NOT architecture MATCHES "-real$")
      list(APPEND flags -gencode=arch=compute_${number},code=compute_${number})
    endif()
  endforeach()
  foreach(folder interfaces components/core sdk)
    list(APPEND flags -I${ISOMEM_SOURCE_DIR}/${folder}/include)
  endforeach()

  add_custom_command(OUTPUT ${image}
    COMMAND ${CMAKE_CUDA_COMPILER} ${flags} -fatbin -MD -MF ${image}.d -o ${image}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${source} DEPFILE ${image}.d
    COMMENT "Building the kernels of ${source}" COMMAND_EXPAND_LISTS VERBATIM)

  set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernel_image.c.in ${wrapper} @ONLY)
  target_sources(${target} PRIVATE ${wrapper} ${image})
  # The assembler reads the image, and a compiler cache would not see it change.
  set_target_properties(${target} PROPERTIES C_COMPILER_LAUNCHER "")
  set_source_files_properties(${wrapper} PROPERTIES
    OBJECT_DEPENDS ${image} SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
