quantcheck_add_library(quantcheck-tools STATIC audit bisect compare export mutation)
target_link_libraries(quantcheck-tools PUBLIC quantcheck-harness)

# What `export` copies beside a test.
file(MAKE_DIRECTORY ${QUANTCHECK_SHARE_DIR}/export)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/export/kernel_harness
  ${QUANTCHECK_SHARE_DIR}/export/kernel_harness SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/kernels-under-test/api/quantcheck/plugin.h
  ${QUANTCHECK_SHARE_DIR}/export/plugin.h SYMBOLIC)

# An object library, because a command registers itself and nothing else refers to it.
quantcheck_add_library(quantcheck-commands OBJECT cli)
target_link_libraries(quantcheck-commands PUBLIC quantcheck-tools CLI11::CLI11)

add_executable(quantcheck)
target_link_libraries(quantcheck PRIVATE quantcheck-commands quantcheck-suites)
set_target_properties(quantcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_BIN_DIR})
add_dependencies(quantcheck quantcheck-worker plugin-builtin plugin-builtin-hooks)
if(NOT QUANTCHECK_SANITIZE AND NOT QUANTCHECK_QUICK_REBUILD)
  add_dependencies(quantcheck quantcheck-stand-in)
endif()

# A header alone, so that it is built with the user's own GoogleTest.
add_library(quantcheck-gtest-api INTERFACE)
add_library(quantcheck::gtest ALIAS quantcheck-gtest-api)
target_include_directories(quantcheck-gtest-api
  INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/gtest>)
target_compile_features(quantcheck-gtest-api INTERFACE cxx_std_17)
target_compile_definitions(quantcheck-gtest-api INTERFACE
  "QUANTCHECK_COMMAND=\"$<BUILD_INTERFACE:${QUANTCHECK_BIN_DIR}>$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/bin>/quantcheck\"")
target_link_libraries(quantcheck-gtest-api INTERFACE GTest::gtest)
add_dependencies(quantcheck-gtest-api quantcheck)

if(QUANTCHECK_GTEST)
  add_executable(quantcheck-gtest gtest/main.cpp)
  target_link_libraries(quantcheck-gtest PRIVATE quantcheck::gtest)
  # The empty expression keeps out a folder for each configuration.
  set_target_properties(quantcheck-gtest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_BIN_DIR}$<0:>)
endif()
