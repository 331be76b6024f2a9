quantcheck_add_library(quantcheck-references STATIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(quantcheck-references PRIVATE PkgConfig::PCRE2)

add_executable(reference-timer EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/ci/bench.d/reference_timer.cpp)
target_link_libraries(reference-timer PRIVATE quantcheck-references)
set_target_properties(reference-timer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
