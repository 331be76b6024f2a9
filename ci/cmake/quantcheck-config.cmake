# find_package(quantcheck) gives the target quantcheck::api and the function quantcheck_add_tests.
include("${CMAKE_CURRENT_LIST_DIR}/quantcheck-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/AddTests.cmake")
