# The library's kernels, as one image inside it. The driver loads that, so no CUDA runtime is linked.
set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
set(flags -std=c++17 --threads 0 $<$<BOOL:${ISOMEM_WERROR}>:-Werror=all-warnings>)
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
          ${CMAKE_CURRENT_LIST_DIR}/kernels.cu
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels.cu DEPFILE ${image}.d
  COMMENT "Building the library's kernels" COMMAND_EXPAND_LISTS VERBATIM)

set(wrapper ${CMAKE_CURRENT_LIST_DIR}/image.c)
target_sources(isomem_sdk_objects PRIVATE ${wrapper} ${image})
# The assembler reads the image, and a compiler cache would not see it change.
set_target_properties(isomem_sdk_objects PROPERTIES C_COMPILER_LAUNCHER "")
set_source_files_properties(${wrapper} PROPERTIES OBJECT_DEPENDS ${image}
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS ISOMEM_KERNEL_IMAGE="${image}")
