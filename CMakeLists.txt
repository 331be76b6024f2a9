cmake_minimum_required(VERSION 3.25)
project(quantcheck VERSION 0.1.0 LANGUAGES C CXX)

option(QUANTCHECK_SELFTEST "Build the tests of quantcheck itself" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/ci/cmake)
include(Dependencies)
include(Targets)
include(Cards)
enable_testing()

add_subdirectory(references)
add_subdirectory(generators)
add_subdirectory(kernels-under-test)
add_subdirectory(suites)
if(QUANTCHECK_SELFTEST)
  add_subdirectory(suites/selftest/cards)
endif()
