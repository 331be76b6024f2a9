add_subdirectory(harness)

# An object library, because a suite registers itself and nothing else refers to it.
quantcheck_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
list(FILTER sources EXCLUDE REGEX "^(cli|harness|mutation|selftest)/")
add_library(quantcheck-suites OBJECT ${sources})
target_link_libraries(quantcheck-suites PUBLIC quantcheck-harness)
quantcheck_precompile(quantcheck-suites suites/harness/property.hpp)

add_subdirectory(mutation)
add_subdirectory(cli)
if(QUANTCHECK_SELFTEST)
  add_subdirectory(selftest)
endif()
