quantcheck_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
quantcheck_build_quickly(${sources})

add_executable(quantcheck ${sources})
target_link_libraries(quantcheck PRIVATE quantcheck-suites CLI11::CLI11)
quantcheck_link_optimized_code_first(quantcheck)
target_compile_definitions(quantcheck PRIVATE QUANTCHECK_VERSION="${PROJECT_VERSION}")
set_target_properties(quantcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_BIN_DIR})
add_dependencies(quantcheck quantcheck-worker plugin-builtin plugin-builtin-hooks)
