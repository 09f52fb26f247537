cmake_minimum_required(VERSION 3.18)
project(folder_bootstrap LANGUAGES C)

# A plugin needs Isomem's headers, and links to none of its libraries.
find_path(ISOMEM_INCLUDE_DIR isomem/abi/bootstrap.h HINTS ENV NVSHMEM_HOME PATH_SUFFIXES include
  REQUIRED)

add_library(isomem_bootstrap_folder MODULE folder_bootstrap.c)
target_include_directories(isomem_bootstrap_folder PRIVATE ${ISOMEM_INCLUDE_DIR})
target_compile_options(isomem_bootstrap_folder PRIVATE -Wall -Wextra)
set_target_properties(isomem_bootstrap_folder PROPERTIES
  PREFIX "" C_STANDARD 99 C_VISIBILITY_PRESET hidden)
install(TARGETS isomem_bootstrap_folder LIBRARY DESTINATION lib/isomem)
