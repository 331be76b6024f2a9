# find_package(quantcheck) gives the targets quantcheck::api and quantcheck::gtest, and the function
# quantcheck_add_tests.

# Debian's /lib is a link to /usr/lib, and there is no /include beside it.
get_filename_component(_quantcheck_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_quantcheck_folder}/quantcheck-targets.cmake")
include("${_quantcheck_folder}/AddTests.cmake")
unset(_quantcheck_folder)
