# quantcheck_add_tests, and the entries that ROCm CI runs. They lie in the build tree as they do in
# an install, in a folder that the project's own ctest run does not enter.

set(tests ${QUANTCHECK_BIN_DIR}/quantcheck-tests)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/quantcheck)
configure_file(run-entry ${QUANTCHECK_LIB_DIR}/run-entry COPYONLY)
configure_file(AddTests.cmake ${package}/AddTests.cmake COPYONLY)
configure_file(Categories.cmake ${tests}/Categories.cmake COPYONLY)
configure_file(test_categories.yaml ${tests}/test_categories.yaml COPYONLY)
configure_file(CTestTestfile.cmake.in ${tests}/CTestTestfile.cmake @ONLY)

# For a parent project.
include(${package}/AddTests.cmake)

if(QUANTCHECK_ROCM)
  add_executable(quantcheck-resource-spec generate_resource_spec.cpp)
  target_link_libraries(quantcheck-resource-spec PRIVATE quantcheck-rocm-library)
  set_target_properties(quantcheck-resource-spec PROPERTIES
    OUTPUT_NAME generate_resource_spec RUNTIME_OUTPUT_DIRECTORY $<1:${tests}>)
endif()
