# What every project in the tree includes, whether it is built alone or from the top.
include(${CMAKE_CURRENT_LIST_DIR}/IsomemOptions.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/IsomemTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/IsomemTests.cmake)
