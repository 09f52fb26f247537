# Writes targets.txt in the build folder: a line "TARGET PROPERTY VALUE" for each value of each
# property that the layout test reads.
function(isomem_describe_targets folder output)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    foreach(property TYPE SOURCE_DIR SOURCES LIBRARY_OUTPUT_DIRECTORY RUNTIME_OUTPUT_DIRECTORY
        INCLUDE_DIRECTORIES INTERFACE_INCLUDE_DIRECTORIES LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
      get_property(values TARGET ${target} PROPERTY ${property})
      if(property MATCHES LINK)
        # The names of targets, without their aliases and without generator expressions around them.
        string(REGEX MATCHALL "[A-Za-z0-9_.+-]+(::[A-Za-z0-9_.+-]+)?" names "${values}")
        set(values "")
        foreach(name IN LISTS names)
          if(TARGET ${name})
            get_property(real TARGET ${name} PROPERTY NAME)
            list(APPEND values ${real})
          endif()
        endforeach()
      endif()
      foreach(value IN LISTS values)
        file(APPEND ${output} "${target} ${property} ${value}\n")
      endforeach()
    endforeach()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS folders)
    isomem_describe_targets(${subfolder} ${output})
  endforeach()
endfunction()

# It runs last, when all targets exist.
file(WRITE ${CMAKE_BINARY_DIR}/targets.txt "")
cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR}
  CALL isomem_describe_targets ${CMAKE_SOURCE_DIR} ${CMAKE_BINARY_DIR}/targets.txt)
