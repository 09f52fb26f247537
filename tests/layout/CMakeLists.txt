# Checks which folder may depend on which. See docs/architecture.md.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(test ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/layout_test.py ${CMAKE_BINARY_DIR})
isomem_add_test(layout COMMAND ${test} ENVIRONMENT CMAKE=${CMAKE_COMMAND})

include(Targets.cmake)
