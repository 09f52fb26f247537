cmake_minimum_required(VERSION 3.18)
project(local_transport LANGUAGES C)

# A plugin needs Isomem's headers, and links to none of its libraries.
find_path(ISOMEM_INCLUDE_DIR isomem/abi/transport.h HINTS ENV NVSHMEM_HOME PATH_SUFFIXES include
  REQUIRED)

add_library(isomem_transport_local MODULE local_transport.c)
target_include_directories(isomem_transport_local PRIVATE ${ISOMEM_INCLUDE_DIR})
target_compile_options(isomem_transport_local PRIVATE -Wall -Wextra)
set_target_properties(isomem_transport_local PROPERTIES
  PREFIX "" C_STANDARD 99 C_VISIBILITY_PRESET hidden)
install(TARGETS isomem_transport_local LIBRARY DESTINATION lib/isomem)
