# unit/ is GoogleTest, commands/ is pytest on the built command, plugins/ are judged by it, and fuzz/
# is libFuzzer.

quantcheck_add_library(quantcheck-unit-tests OBJECT unit)
target_link_libraries(quantcheck-unit-tests PUBLIC quantcheck-tools GTest::gmock)
target_compile_definitions(quantcheck-unit-tests PRIVATE QUANTCHECK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_executable(quantcheck-selftest)
target_link_libraries(quantcheck-selftest
  PRIVATE quantcheck-unit-tests quantcheck-suites GTest::gtest_main)
set_target_properties(quantcheck-selftest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_BIN_DIR})
add_dependencies(quantcheck-selftest quantcheck)
include(GoogleTest)
gtest_discover_tests(quantcheck-selftest DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_executable(quantcheck-usual-checks ${PROJECT_SOURCE_DIR}/ci/bench.d/usual_checks.cpp)
target_link_libraries(quantcheck-usual-checks PRIVATE quantcheck-suites)
set_target_properties(quantcheck-usual-checks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_BIN_DIR})

# The .hip ones run on the host back end.
quantcheck_sources(sources plugins)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  quantcheck_add_plugin(${name} ${PROJECT_BINARY_DIR}/test-plugins ${source})
  if(source MATCHES "\\.hip$")
    set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
    target_link_libraries(plugin-${name} PRIVATE quantcheck-runtime-host)
  endif()
endforeach()

find_program(QUANTCHECK_PYTEST NAMES pytest pytest-3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin REQUIRED)
file(GLOB scripts CONFIGURE_DEPENDS commands/test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "^test_" "commands." name ${name})
  add_test(NAME ${name} COMMAND ${QUANTCHECK_PYTEST} -q -rs -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "QUANTCHECK_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1"
    SKIP_RETURN_CODE 77 TIMEOUT 1500)
endforeach()

# These start first, so that no core waits for the last of them.
set(slow planted audit_generated fp8 run hard_cases slips manual kquant)
list(TRANSFORM slow PREPEND commands.)
set_tests_properties(${slow} PROPERTIES COST 1)

add_subdirectory(fuzz)
if(QUANTCHECK_SANITIZE)
  include(${PROJECT_SOURCE_DIR}/ci/cmake/Sanitize.cmake)
endif()
