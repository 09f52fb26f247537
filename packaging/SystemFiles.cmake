# Run by cpack on each staged package. Adds what belongs outside the prefix, and so is no part of
# `cmake --install`: the tools and their manual pages on the usual paths, and the licence.
function(compress from to)
  cmake_path(GET to PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND gzip -9n INPUT_FILE ${from} OUTPUT_FILE ${to} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(add_tools root)
  set(prefix ${root}${CPACK_PACKAGING_INSTALL_PREFIX})
  file(GLOB tools RELATIVE ${prefix}/bin ${prefix}/bin/*)
  foreach(tool IN LISTS tools)
    file(MAKE_DIRECTORY ${root}/usr/bin)
    file(CREATE_LINK ${CPACK_PACKAGING_INSTALL_PREFIX}/bin/${tool} ${root}/usr/bin/${tool} SYMBOLIC)
    if(EXISTS ${prefix}/share/man/man1/${tool}.1)
      compress(${prefix}/share/man/man1/${tool}.1 ${root}/usr/share/man/man1/${tool}.1.gz)
    endif()
  endforeach()
endfunction()

function(add_debian_documents root package)
  set(folder ${root}/usr/share/doc/${package})
  file(COPY ${CMAKE_CURRENT_LIST_DIR}/copyright DESTINATION ${folder})
  string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(WRITE ${folder}/changelog "${package} (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
    "  * Isomem ${CPACK_PACKAGE_VERSION}.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
  compress(${folder}/changelog ${folder}/changelog.gz)
  file(REMOVE ${folder}/changelog)
endfunction()

# Linking to Debian's MPI and PMIx adds run paths, which are needless because the loader finds both.
function(remove_system_run_paths root)
  file(GLOB plugins ${root}${CPACK_PACKAGING_INSTALL_PREFIX}/lib/isomem/*.so)
  foreach(plugin IN LISTS plugins)
    execute_process(COMMAND readelf --dynamic ${plugin} OUTPUT_VARIABLE dynamic
      COMMAND_ERROR_IS_FATAL ANY)
    if(dynamic MATCHES "\\(RUNPATH\\)[^\n]*\\[(:?/usr/lib/[^]:]*)+\\]")
      file(RPATH_REMOVE FILE ${plugin})
    endif()
  endforeach()
endfunction()

foreach(component IN LISTS CPACK_COMPONENTS_ALL)
  string(TOUPPER ${component} name)
  set(root ${CPACK_TEMPORARY_DIRECTORY}/${component})
  add_tools(${root})
  if(CPACK_GENERATOR STREQUAL "DEB")
    remove_system_run_paths(${root})
    add_debian_documents(${root} ${CPACK_DEBIAN_${name}_PACKAGE_NAME})
  else()
    file(COPY ${CMAKE_CURRENT_LIST_DIR}/../LICENSE
      DESTINATION ${root}/usr/share/licenses/${CPACK_RPM_${name}_PACKAGE_NAME})
  endif()
  # The permissions must not depend on the builder's umask.
  execute_process(COMMAND chmod -R go-w,a+rX ${root} COMMAND_ERROR_IS_FATAL ANY)
endforeach()
